// The time mix's maths before and after wkv, for kVector channels of one head of one token.
//
// Constants: TYPE.
#pragma once

#include "rwkv7/model/kernels/exponents.cuh"
#include "rwkv7/wkv/kernels/state_rows.cuh"

namespace hone::rwkv7_op {

/// From the products, and so divided by their mixes' powers of two.
template <int kVector, class T = TYPE>
struct Projections {
  Packed<T, kVector> r, k, v, v_first, w, a, g, v_gate;

  /// `projected` starts with r, k and v, and `lifted` has the low-rank branches' results.
  __device__ __forceinline__ static Projections load(const TYPE* projected, const TYPE* v_first,
                                                     const TYPE* lifted, i64 elements, i64 at) {
    const auto of = [&](const TYPE* arrays, int index) {
      return Packed<TYPE, kVector>::load(arrays + index * elements + at);
    };
    return {of(projected, 0), of(projected, 1), of(projected, 2), of(v_first, 0),
            of(lifted, kOfW), of(lifted, kOfA), of(lifted, kOfG), of(lifted, kOfV)};
  }
};

/// What wkv takes beside r, and the head's sum(r k r_k). r, k and v are still divided.
template <int kVector>
struct WkvInputs {
  float d[kVector], k[kVector], v[kVector], neg_u[kVector], u_a[kVector];
  float bonus;
};

/// Stores the channels from `first` on, with v times `gain`.
template <int kVector, class T>
__device__ __forceinline__ void put_token(Token& token, int first, const Packed<T, kVector>& r,
                                          const WkvInputs<kVector>& in, float gain) {
  const auto put = [&](float* head, auto value) {
    Packed<float, kVector>::of(value).store(head + first);
  };
  put(token.r, r);
  put(token.loss, [&](int i) { return loss_of(in.d[i]); });
  put(token.k, [&](int i) { return in.k[i]; });
  put(token.v, [&](int i) { return in.v[i] * gain; });
  put(token.neg_u, [&](int i) { return in.neg_u[i]; });
  put(token.u_a, [&](int i) { return in.u_a[i]; });
}

/// Says that the activations come at their true size.
struct Unscaled {};

/// Whole warps call it. A thread's channels come in runs of kRun, spread evenly over the head.
template <int kVector, int kRun = kVector>
class HeadGates {
 public:
  using Channels = Packed<TYPE, kVector>;
  using Floats = Packed<float, kVector>;

  __device__ __forceinline__ HeadGates(const TYPE* layer, int channels, int first_channel,
                                       Unscaled) {
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      vectors_[i] = load(layer + first_channel + (kFirst + i) * channels);
  }

  __device__ __forceinline__ HeadGates(const TYPE* layer, int channels, int first_channel)
      : HeadGates(layer, channels, first_channel, Unscaled{}) {
    const LayerLayout layout{channels, 0, {}};
    exponents_ = Exponents::load(reinterpret_cast<const int*>(layer + layout.exponents()));
  }

  __device__ __forceinline__ static Channels load(const TYPE* first) {
    constexpr int kWords = Packed<TYPE, kRun>::kWords;
    Channels all;
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const auto own = Packed<TYPE, kRun>::load(first + run * kHead / kRuns);
#pragma unroll
      for (int i = 0; i < kWords; ++i) all.words[run * kWords + i] = own.words[i];
    }
    return all;
  }

  __device__ __forceinline__ int exponent(Exponent which) const {
    return static_cast<int>(exponents_.words[static_cast<int>(which)]);
  }

  template <class T>
  __device__ __forceinline__ WkvInputs<kVector> start(const Projections<kVector, T>& p) const {
    using enum LayerVector;
    const auto kk = [&](int i) { return p.k(i) * at(k_k, i); };
    const float scale =
        inverse_length(sum_over_head<kVector>([&](int i) { return kk(i) * kk(i); }));
    WkvInputs<kVector> in;
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      const float a = sigmoid(fmaf(p.a(i), power_of_two(exponent(Exponent::a)), at(a0, i)));
      const float share =
          sigmoid(fmaf(p.v_gate(i), power_of_two(exponent(Exponent::v)), at(v0, i)));
      in.d[i] = at(w0, i) + p.w(i);
      in.k[i] = p.k(i) * fmaf(a - 1, at(k_a, i), 1);
      in.v[i] = fmaf(p.v_first(i) - p.v(i), share, p.v(i));
      in.neg_u[i] = -kk(i) * scale;
      in.u_a[i] = kk(i) * scale * a;
    }
    in.bonus = sum_over_head<kVector>([&](int i) { return p.r(i) * in.k[i] * at(r_k, i); });
    return in;
  }

  /// The heads' output. wkv's y and v times the bonus are both divided by 2 to the `divided`.
  template <class Values, class Gate>
  __device__ __forceinline__ Floats finish(const Floats& y, const Values& v, float bonus,
                                           const Gate& g, int divided) const {
    using enum LayerVector;
    const float gain = power_of_two(divided);
    const float mean = sum_over_head<kVector>([&](int i) { return y(i); }) / kHead;
    const auto centred = [&](int i) { return (y(i) - mean) * gain; };
    const float scale =
        inverse_spread(sum_over_head<kVector>([&](int i) { return centred(i) * centred(i); }));
    return Floats::of([&](int i) {
      return fmaf(v(i), bonus * gain,
                  fmaf(centred(i) * scale, at(lnx_weight, i), at(lnx_bias, i))) *
             (g(i) * power_of_two(exponent(Exponent::gate)));
    });
  }

  /// The output is a product of four activations, so no one scale suits it. Where it may round to
  /// infinity it also goes to `unrounded`, for the norm that follows.
  __device__ __forceinline__ static void store(const Floats& output, TYPE* out, float* unrounded,
                                               i64 at) {
    store_runs(output, out + at);
    float largest = 0;
#pragma unroll
    for (int i = 0; i < kVector; ++i) largest = fmaxf(largest, fabsf(output(i)));
    if (largest > kLargestF16) store_runs(output, unrounded + at);
  }

 private:
  using Exponents = Packed<int, static_cast<int>(Exponent::count)>;
  static constexpr float kLargestF16 = 65504;
  static constexpr int kFirst = static_cast<int>(LayerVector::w0);
  static constexpr int kCount = static_cast<int>(LayerVector::count) - kFirst;
  static constexpr int kRuns = kVector / kRun;

  template <class T>
  __device__ __forceinline__ static void store_runs(const Floats& values, T* first) {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      Packed<T, kRun>::of([&](int i) {
        return values(run * kRun + i);
      }).store(first + run * kHead / kRuns);
    }
  }

  __device__ __forceinline__ float at(LayerVector which, int i) const {
    return vectors_[static_cast<int>(which) - kFirst](i);
  }

  Channels vectors_[kCount];
  Exponents exponents_ = {};
};

}  // namespace hone::rwkv7_op
