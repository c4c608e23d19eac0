// Adds the partial results of a projection with split-K.
//
// Constants: TYPE.
#include "common/thread.cuh"
#include "common/tile/packed.cuh"

namespace hone::rwkv7_op {

/// `partial` is [splits, rows, channels].
extern "C" __global__ void __launch_bounds__(128, 12)
    rwkv7_sum_splits(TYPE* out, const float* partial, i64 elements, int splits) {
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
    Packed<TYPE, 4>::of([&](int i) { return sums[i]; }).store(out + 4 * index);
  });
}

}  // namespace hone::rwkv7_op
