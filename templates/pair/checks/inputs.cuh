// What random draws would not give a check's inputs.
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

/// Multiplies each of `channels` channels by a power of two from 2^-20 to 2^20, raised to `power`.
/// A channel's elements come in runs of `length`.
extern "C" __global__ void resize_channels(TYPE* values, i64 count, i64 length, i64 channels,
                                           int power, i64 seed) {
  for_each_index(count, [&](i64 i) {
    const int exponent = static_cast<int>(random_bits(seed, i / length % channels) % 41) - 20;
    values[i] = from_float<TYPE>(to_float(values[i]) * power_of_two(power * exponent));
  });
}

}  // namespace hone::pair_op
