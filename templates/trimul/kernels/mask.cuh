// Finds the largest finite |mask| in each of `count` parts of each sample's `pairs`, a block to
// each.
//
// Constants: MASK, the element type.
#include "common/tile/convert.cuh"
#include "common/tile/reduce.cuh"
#include "trimul/kernels/layout.hpp"

namespace hone::trimul_op {

extern "C" __global__ void __launch_bounds__(kPackThreads)
    trimul_mask(float* parts, const MASK* mask, int pairs, int count) {
  constexpr float kSmallest = 1e-15F;  // All zeros must not make a division by zero.
  constexpr float kLargestFinite = 0x1.FFFFFEp127F;
  let_next_kernel_start();
  float largest = mask == nullptr ? 1 : kSmallest;
  if (mask != nullptr) {
    constexpr int kInFlight = 16;
    const MASK* own = mask + i64{blockIdx.x / count} * pairs;
    const int step = count * kPackThreads;
    for (int first = static_cast<int>(blockIdx.x) % count * kPackThreads + thread_id();
         first < pairs; first += kInFlight * step) {
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const float size = fabsf(to_float(own[min(first + i * step, pairs - 1)]));
        largest = fmaxf(largest, size <= kLargestFinite ? size : 0);
      }
    }
  }
  largest = max_over_block(largest);
  // It runs beside the pack kernel. The front waits only for this one, so this one waits for that.
  wait_for_previous_kernel();
  if (thread_id() == 0) parts[blockIdx.x] = largest;
}

}  // namespace hone::trimul_op
