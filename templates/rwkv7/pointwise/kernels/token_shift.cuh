// x + (prev - x) weight, for one vector of weights or for six.
//
// Constants: as in thread_tile.cuh.
#pragma once

#include "rwkv7/pointwise/kernels/thread_tile.cuh"

namespace hone::rwkv7_op {

template <class Output, int kCount>
__device__ __forceinline__ void mix(Output* const (&outputs)[kCount], const Half* x_in, Half* state,
                                    const Half* const (&weights_in)[kCount], i64 elements,
                                    int channels, int tokens) {
  const Share share(elements, channels);
  share.begin({x_in}, weights_in);
  const Items x = share.rows(x_in);
  Vector weights[kCount];
#pragma unroll
  for (int q = 0; q < kCount; ++q) weights[q] = share.vector(weights_in[q]);
  const Shift shift(share, x_in, state, tokens);
  const Items previous = shift.previous();
#pragma unroll
  for (int item = 0; item < ITEMS; ++item) {
#pragma unroll
    for (int q = 0; q < kCount; ++q) {
      share.write(outputs[q], item, [&](int i) {
        return fmaf(previous(item, i) - x(item, i), weights[q](i), x(item, i));
      });
    }
  }
  shift.advance();
}

extern "C" __global__ void __launch_bounds__(kMostShareThreads)
    rwkv7_cmix_mix(Half* out, const Half* x, Half* state, const Half* x_k, i64 elements,
                   int channels, int tokens) {
  mix({out}, x, state, {x_k}, elements, channels, tokens);
}

extern "C" __global__ void __launch_bounds__(kMostShareThreads)
    rwkv7_wide_mix(float* out, const Half* x, Half* state, const Half* x_k, i64 elements,
                   int channels, int tokens) {
  mix({out}, x, state, {x_k}, elements, channels, tokens);
}

extern "C" __global__ void __launch_bounds__(kMostShareThreads)
    rwkv7_tmix_mix6(Half* r, Half* w, Half* k, Half* v, Half* a, Half* g, const Half* x,
                    Half* state, const Half* x_r, const Half* x_w, const Half* x_k, const Half* x_v,
                    const Half* x_a, const Half* x_g, i64 elements, int channels, int tokens) {
  mix({r, w, k, v, a, g}, x, state, {x_r, x_w, x_k, x_v, x_a, x_g}, elements, channels, tokens);
}

}  // namespace hone::rwkv7_op
