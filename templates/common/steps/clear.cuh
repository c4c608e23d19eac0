// Zeroes counters for the next kernel, which may be launched with PDL.
#include "common/thread.cuh"

namespace hone {

extern "C" __global__ void clear_counters(u32* counters, i64 count) {
  let_next_kernel_start();
  for_each_index(count, [&](i64 i) { counters[i] = 0; });
}

}  // namespace hone
