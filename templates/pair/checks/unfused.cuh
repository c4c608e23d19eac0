// The pair layers one operation at a time, on arrays of floats. With `rounds`, each result is
// rounded as PyTorch rounds it when it computes in HALF.
//
// Constants: HALF, where f32 stands for TF32; TYPE, of the result; WIDTH, of a head.
#include "common/thread.cuh"
#include "common/tile/convert.cuh"
#include "pair/kernels/layout.hpp"

namespace hone::pair_op {

template <class T>
__device__ __forceinline__ float rounded_to(double value, int rounds) {
  const auto single = static_cast<float>(value);
  return rounds != 0 ? to_float(from_float<T>(single)) : single;
}

__device__ __forceinline__ float rounded(double value, int rounds) {
  constexpr u32 kHalfUnit = (~kTf32Bits + 1) / 2;
  const float near = rounded_to<HALF>(value, rounds);
  if (rounds == 0 || kIsHalf<HALF> || !isfinite(near)) return near;
  return __uint_as_float((__float_as_uint(near) + kHalfUnit) & kTf32Bits);
}

/// Adds `bias` to each row if `adds`, and rounds.
extern "C" __global__ void unfused_round(float* values, i64 count, const float* bias, int width,
                                         int adds, int rounds) {
  for_each_index(count, [&](i64 i) {
    values[i] = rounded(values[i] + (adds != 0 ? bias[i % width] : 0), rounds);
  });
}

extern "C" __global__ void unfused_layer_norm(float* z, const TYPE* x, const float* weight,
                                              const float* bias, i64 rows, int dim, float epsilon,
                                              int rounds) {
  for_each_index(rows, [&](i64 row) {
    const auto value = [&](int i) -> double { return to_float(x[row * dim + i]); };
    double mean = 0;
    double variance = 0;
    for (int i = 0; i < dim; ++i) mean += value(i) / dim;
    for (int i = 0; i < dim; ++i) variance += (value(i) - mean) * (value(i) - mean) / dim;
    const double scale = 1 / sqrt(variance + epsilon);
    for (int i = 0; i < dim; ++i)
      z[row * dim + i] = rounded((value(i) - mean) * scale * weight[i] + bias[i], rounds);
  });
}

/// `values` becomes the hidden values. ReLU reads no `gates`.
extern "C" __global__ void unfused_activate(float* values, const float* gates, i64 count,
                                            int activation, int rounds) {
  for_each_index(count, [&](i64 i) {
    if (static_cast<Activation>(activation) == Activation::relu) {
      values[i] = fmaxf(values[i], 0);
      return;
    }
    const double gate = gates[i];
    const double top = static_cast<Activation>(activation) == Activation::swiglu ? gate : 1;
    values[i] = rounded(double{values[i]} * rounded(top / (1 + exp(-gate)), rounds), rounds);
  });
}

/// Multiplies each row by its factor if `scales`, adds x if `adds`, and rounds to the result's
/// type.
extern "C" __global__ void unfused_finish(float* y, i64 count, const float* factors, int dim,
                                          int scales, const TYPE* x, int adds, int rounds) {
  for_each_index(count, [&](i64 i) {
    const float update = rounded_to<TYPE>(scales != 0 ? y[i] * factors[i / dim] : y[i], rounds);
    y[i] = adds != 0 ? rounded_to<TYPE>(double{update} + to_float(x[i]), rounds) : update;
  });
}

/// In elements. For the bias, `row` leads to the next query and `place` to the next key.
struct Strides {
  i64 sample;
  i64 row;
  i64 head;
  i64 place;

  __device__ __forceinline__ i64 operator()(i64 of_sample, i64 of_row, i64 of_head,
                                            i64 of_place) const {
    return of_sample * sample + of_row * row + of_head * head + of_place * place;
  }
};

/// A thread takes one query. As in PyTorch's fused attention, the logits are floats, and the
/// weights are rounded before they are normalised.
extern "C" __global__ void unfused_attend(float* o, const float* q, const float* k, const float* v,
                                          const float* bias, const float* mask, Strides of_queries,
                                          Strides of_keys, Strides of_bias, Strides of_mask,
                                          i64 count, int n, int heads, int queries, int keys,
                                          int is_masked, int rounds) {
  for_each_index(count, [&](i64 index) {
    const i64 query = index % queries;
    const i64 head = index / queries % heads;
    const i64 row = index / queries / heads % n;
    const i64 sample = index / queries / heads / n;
    const i64 own = of_queries(sample, row, head, query);
    double question[WIDTH];
    for (int i = 0; i < WIDTH; ++i) question[i] = q[own + i] / sqrt(double{WIDTH});
    const auto logit = [&](int key) -> double {
      if (is_masked != 0 && mask[of_mask(sample, row, 0, key)] == 0) return -1e9;
      double sum = bias[of_bias(sample, query, head, key)];
      for (int i = 0; i < WIDTH; ++i) sum += question[i] * k[of_keys(sample, row, head, key) + i];
      return static_cast<float>(sum);
    };
    double top = -1e300;
    for (int key = 0; key < keys; ++key) top = fmax(top, logit(key));
    double total = 0;
    double sums[WIDTH] = {};
    for (int key = 0; key < keys; ++key) {
      const double weight = exp(logit(key) - top);
      const double factor = rounded(weight, rounds);
      total += weight;
      for (int i = 0; i < WIDTH; ++i) sums[i] += factor * v[of_keys(sample, row, head, key) + i];
    }
    for (int i = 0; i < WIDTH; ++i) o[own + i] = total == 0 ? 0 : rounded(sums[i] / total, rounds);
  });
}

}  // namespace hone::pair_op
