// The time mix's gates for a chunk of tokens, as head_gates.cuh has them, in ChunkMaker's layout.
#pragma once

#include "rwkv7/model/kernels/spans/span.cuh"
#include "rwkv7/wkv/kernels/chunk.cuh"

namespace hone::rwkv7_op {

/// A head's part of a layer's vectors. It lies in shared memory, since a lane has 16 channels.
class HeadVectors {
 public:
  struct alignas(16) OfPair {
    float w0[2], a0[2], k_k[2], k_a[2], r_k[2];
  };

  /// The first kHead threads call this.
  __device__ __forceinline__ void load(const TYPE* layer, int first_channel) {
    constexpr LayerLayout kLayout{CHANNELS, 0, {}};
    const int own = thread_id();
    const auto of = [&](LayerVector which) {
      return to_float(layer[kLayout.vector(which) + first_channel + own]);
    };
    OfPair& pair = of_pair_[own / kHalfHead * 4 + own % 8 / 2][own / 8 % 4];
    pair.w0[own % 2] = of(LayerVector::w0);
    pair.a0[own % 2] = kToExp2 * of(LayerVector::a0);
    pair.k_k[own % 2] = of(LayerVector::k_k);
    pair.k_a[own % 2] = of(LayerVector::k_a);
    pair.r_k[own % 2] = of(LayerVector::r_k);
    k_k_[own] = of(LayerVector::k_k);
    v0_[own] = kToExp2 * of(LayerVector::v0);
    const auto* exponents = reinterpret_cast<const int*>(layer + kLayout.exponents());
    if (own == 0) a_gain_ = kToExp2 * power_of_two(exponent_of(exponents, Exponent::a));
    if (own == 1) v_gain_ = kToExp2 * power_of_two(exponent_of(exponents, Exponent::v));
  }

  /// Of one of the lane's 8 pairs of channels.
  __device__ __forceinline__ OfPair pair(int number) const {
    return of_pair_[number][lane_id() % 4];
  }

  // Of the lane's 8 channels in a half of the head.
  __device__ __forceinline__ Packed<float, 8> k_k(int half) const {
    return Packed<float, 8>::load(k_k_ + own_octet(half));
  }
  __device__ __forceinline__ Packed<float, 8> v0(int half) const {
    return Packed<float, 8>::load(v0_ + own_octet(half));
  }

  // The gains, a0 and v0 come times kToExp2, which saves each sigmoid a product.
  __device__ __forceinline__ float a_gain() const { return a_gain_; }
  __device__ __forceinline__ float v_gain() const { return v_gain_; }
  __device__ __forceinline__ static float gate(float x, float gain, float bias) {
    return fast_reciprocal(1 + fast_exp2(fmaf(x, gain, bias)));
  }

 private:
  static constexpr float kToExp2 = -1.44269504F;

  OfPair of_pair_[8][4];
  alignas(16) float k_k_[kHead];
  alignas(16) float v0_[kHead];
  float a_gain_;
  float v_gain_;
};

/// The products' results, each from a span's first token and channel.
struct SpanInputs {
  const TYPE* projected;
  const TYPE* v_first;
  const TYPE* lifted;
  i64 elements;  ///< Of each array.
};

using Eight = Packed<TYPE, 8>;

/// A lane's part of a chunk of one array, by the half of the head and then the row.
struct LaneOctets {
  Eight of[4];

  /// From token `first`, of which `remaining` are left. The others are zeros.
  template <int kHalves = 2>
  __device__ __forceinline__ static LaneOctets load(const TYPE* array, int first, int remaining) {
    LaneOctets own = {};
#pragma unroll
    for (int index = 0; index < 2 * kHalves; ++index) {
      const int time = own_time(index % 2);
      const TYPE* source = array + i64{first + time} * CHANNELS + own_octet(index / 2);
      if (time < remaining) own.of[index] = Eight::load(source);
    }
    return own;
  }

  __device__ __forceinline__ void next_half() {
    of[0] = of[2];
    of[1] = of[3];
  }
};

/// The value residual.
struct GatedValues {
  LaneOctets own, earliest, gate;

  __device__ __forceinline__ static GatedValues load(const SpanInputs& in, int first,
                                                     int remaining) {
    return {LaneOctets::load(in.projected + 2 * in.elements, first, remaining),
            LaneOctets::load(in.v_first, first, remaining),
            LaneOctets::load(in.lifted + kOfV * in.elements, first, remaining)};
  }

  __device__ __forceinline__ Eight mixed(int index, const HeadVectors& vectors) const {
    const auto v0 = vectors.v0(index / 2);
    return Eight::of([&](int i) {
      const float share = HeadVectors::gate(gate.of[index](i), vectors.v_gain(), v0(i));
      return fmaf(earliest.of[index](i) - own.of[index](i), share, own.of[index](i));
    });
  }
};

class GatedKeys {
 public:
  __device__ __forceinline__ GatedKeys(const HeadVectors& vectors, const SpanInputs& in, int first,
                                       int remaining)
      : vectors_(vectors),
        a_gain_(vectors.a_gain()),
        k_(LaneOctets::load(in.projected + in.elements, first, remaining)),
        r_(LaneOctets::load(in.projected, first, remaining)),
        w_(LaneOctets::load<1>(in.lifted + kOfW * in.elements, first, remaining)),
        a_(LaneOctets::load<1>(in.lifted + kOfA * in.elements, first, remaining)) {
    const Packed<float, 8> k_k[] = {vectors.k_k(0), vectors.k_k(1)};
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      scales_[row] = inverse_length(sum_over_head<16>([&](int i) {
        const float kk = k_.of[i / 8 * 2 + row](i % 8) * k_k[i / 8](i % 8);
        return kk * kk;
      }));
    }
  }

  /// The second halves of w and a do not fit registers, so they wait in 4 Eights for each lane.
  __device__ __forceinline__ void park(Eight* room, const SpanInputs& in, int first,
                                       int remaining) {
    parked_ = room + lane_id();
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      const int time = own_time(index % 2);
      const TYPE* source = in.lifted + (index < 2 ? kOfW : kOfA) * in.elements +
                           i64{first + (time < remaining ? time : 0)} * CHANNELS + own_octet(1);
      copy_async_or_zero(reinterpret_cast<uint4*>(parked_ + 32 * index),
                         reinterpret_cast<const uint4*>(source), time < remaining);
    }
    commit_copies();
  }

  __device__ __forceinline__ PairInputs pair(int number) {
    PairInputs in;
    const HeadVectors::OfPair own = vectors_.pair(4 * half_ + number);
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      const int key = index / 2;
      const int row = index % 2;
      const int i = 2 * number + key;
      const float a = HeadVectors::gate(a_.of[row](i), a_gain_, own.a0[key]);
      const float k = k_.of[row](i) * fmaf(a - 1, own.k_a[key], 1);
      const float u = k_.of[row](i) * own.k_k[key] * scales_[row];
      bonuses_[row] = fmaf(r_.of[row](i) * k, own.r_k[key], bonuses_[row]);
      in.of[key][row] = {r_.of[row](i), own.w0[key] + w_.of[row](i), k, -u, u * a};
    }
    return in;
  }

  __device__ __forceinline__ void next_half() {
    k_.next_half();
    r_.next_half();
    wait_for_copies<0>();
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      w_.of[row] = parked_[32 * row];
      a_.of[row] = parked_[32 * (2 + row)];
    }
    ++half_;
  }

  /// The head's sum(r k r_k), once the chunk has been made. The whole warp calls this.
  __device__ __forceinline__ float bonus(int row) const { return sum_over_lanes<4>(bonuses_[row]); }

 private:
  const HeadVectors& vectors_;
  float a_gain_;
  int half_ = 0;
  LaneOctets k_, r_, w_, a_;
  Eight* parked_ = nullptr;
  float scales_[2];
  float bonuses_[2] = {};
};

}  // namespace hone::rwkv7_op
