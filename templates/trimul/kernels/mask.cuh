// The search of the mask alone, for weights that are packed already. Otherwise pack.cuh does it.
#include "trimul/kernels/mask_search.cuh"

namespace hone::trimul_op {

extern "C" __global__ void __launch_bounds__(kPackThreads)
    trimul_mask(float* parts, const MASK* mask, int pairs, int count) {
  let_next_kernel_start();
  search_mask(parts, static_cast<int>(blockIdx.x), mask, pairs, count);
}

}  // namespace hone::trimul_op
