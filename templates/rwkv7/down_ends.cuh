// What comes before a dense down projection, and after any that leaves its sums in fp32.
//
// Constants: as in activations.cuh.
#pragma once

#include "rwkv7/activations.cuh"

namespace hone::rwkv7_op {

/// A block brings one row's activations into Half's range, and notes the factor that undoes that.
extern "C" __global__ void __launch_bounds__(1024)
    rwkv7_scale_rows(Half* scaled, float* factors, const Input* input, int depth) {
  const int threads = static_cast<int>(blockDim.x);
  const int row = static_cast<int>(blockIdx.x);
  let_next_kernel_start();
  const i64 start = i64{row} * depth;
  for (int at = 32 * thread_id(); at < depth; at += 32 * threads) prefetch(input + start + at);
  wait_for_previous_kernel();

  float largest = 0;
#pragma unroll 4
  for (int at = 8 * thread_id(); at < depth; at += 8 * threads) {
    const auto inputs = Packed<Input, 8>::load(input + start + at);
#pragma unroll
    for (int i = 0; i < 8; ++i) largest = fmaxf(largest, fabsf(activation(inputs(i))));
  }
  const Scale scale = Scale::for_largest(max_over_block(largest));
  if (thread_id() == 0) factors[row] = scale.up();
#pragma unroll 4
  for (int at = 8 * thread_id(); at < depth; at += 8 * threads) {
    const auto inputs = Packed<Input, 8>::load(input + start + at);
    Packed<Half, 8>::of([&](int i) {
      return activation(inputs(i)) * scale.down;
    }).store(scaled + start + at);
  }
}

/// `partial` is [splits, rows, channels]. The rows' factors count only if `is_scaled`.
extern "C" __global__ void __launch_bounds__(128, 12)
    rwkv7_sum_splits(Half* out, const float* partial, const float* factors, i64 elements,
                     int channels, int splits, int is_scaled) {
  let_next_kernel_start();
  wait_for_previous_kernel();
  for_each_index(elements / 4, [&](i64 index) {
    float sums[4] = {};
#pragma unroll 8
    for (int split = 0; split < splits; ++split) {
      const auto four = Packed<float, 4>::load(partial + split * elements + 4 * index);
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[i] += four(i);
    }
    const float factor = is_scaled != 0 ? factors[4 * index / channels] : 1;
    Packed<Half, 4>::of([&](int i) { return sums[i] * factor; }).store(out + 4 * index);
  });
}

}  // namespace hone::rwkv7_op
