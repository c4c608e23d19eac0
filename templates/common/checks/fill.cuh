// Test data, from draws that depend only on the seed and on the index.
//
// Constants: TYPE, the element type.
#include "common/checks/random.cuh"
#include "common/thread.cuh"
#include "common/tile/convert.cuh"

namespace hone {

extern "C" __global__ void fill_random(TYPE* out, i64 count, i64 seed, int distribution,
                                       float scale, float offset, float chance) {
  for_each_index(count, [&](i64 i) {
    const float value = draw(static_cast<Distribution>(distribution), chance, random_bits(seed, i));
    out[i] = from_float<TYPE>(offset + scale * value);
  });
}

extern "C" __global__ void fill_integers(TYPE* out, i64 count, i64 seed, i64 least, i64 most) {
  const u64 choices = static_cast<u64>(most) - static_cast<u64>(least) + 1;
  for_each_index(count, [&](i64 i) {
    out[i] = converted<TYPE>(least + static_cast<i64>(random_bits(seed, i) % choices));
  });
}

}  // namespace hone
