// A function of each element, and the sum with a vector.
//
// Constants: as in thread_tile.cuh, and FUNCTION and PRECISION.
#pragma once

#include "rwkv7/pointwise/kernels/thread_tile.cuh"

namespace hone::rwkv7_op {

/// It needs no columns, so the plan chooses the `width` that suits the blocks.
extern "C" __global__ void __launch_bounds__(kMostShareThreads)
    rwkv7_activation(Half* out, const Half* x_in, i64 elements, int width, int /*tokens*/) {
  const Share share(elements, width);
  share.begin({x_in});
  const Items x = share.rows(x_in);
  share.write(out, [&](int item, int i) {
    return apply<Precision::PRECISION>(Function::FUNCTION, x(item, i));
  });
}

extern "C" __global__ void __launch_bounds__(kMostShareThreads)
    rwkv7_add_vec(Half* out, const Half* x_in, const Half* vec_in, i64 elements, int channels,
                  int /*tokens*/) {
  const Share share(elements, channels);
  share.begin({x_in}, {vec_in});
  const Items x = share.rows(x_in);
  const Vector vec = share.vector(vec_in);
  share.write(out, [&](int item, int i) { return x(item, i) + vec(i); });
}

}  // namespace hone::rwkv7_op
