// What random draws would not give a check's mask and bias.
//
// Constants: TYPE, the array's.
#include "common/checks/random.cuh"
#include "common/thread.cuh"
#include "common/tile/convert.cuh"

namespace hone::pair_op {

/// Sets each run of `length` elements to `value`, with this chance.
extern "C" __global__ void blot_runs(TYPE* values, i64 count, i64 length, float chance, float value,
                                     i64 seed) {
  for_each_index(count, [&](i64 i) {
    if (uniform(static_cast<u32>(random_bits(seed, i / length))) < chance)
      values[i] = from_float<TYPE>(value);
  });
}

}  // namespace hone::pair_op
