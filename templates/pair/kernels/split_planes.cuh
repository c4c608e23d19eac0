// Splits fp32 q, k or v into the high and low parts that attention.cuh multiplies.
//
//   from  [rows, heads, length, WIDTH]
//   to    [rows, heads, length, 2, WIDTH]
//   mask  [rows, length], if it `reads_mask`. Masked keys may hold anything, and their logits are
//         replaced, so they become zeros, whose products cannot overflow
//
// Constants: MASK, the mask's type; WIDTH.
#include "common/thread.cuh"
#include "pair/kernels/layout.hpp"
#include "pair/kernels/parts.cuh"

namespace hone::pair_op {

extern "C" __global__ void pair_split_planes(Packed<bf16, kLaneChannels>* to, const float* from,
                                             i64 runs, const MASK* mask, int reads_mask, int heads,
                                             int length) {
  constexpr int kRuns = WIDTH / kLaneChannels;
  for_each_index(runs, [&](i64 run) {
    const i64 place = run / kRuns;
    auto values = Packed<float, kLaneChannels>::load(from + run * kLaneChannels);
    if (reads_mask != 0 && mask != nullptr &&
        to_float(mask[place / (i64{heads} * length) * length + place % length]) == 0)
      values = {};
    store_parts<2>(to + run + place * kRuns, kRuns, values);
  });
}

}  // namespace hone::pair_op
