// Test data: out[i] = offset + scale * (a draw that depends only on the seed and on i).
//
// Constants: TYPE, the element type.
#include "common/elements.cuh"
#include "common/random.cuh"
#include "common/warp.cuh"

namespace hone {

extern "C" __global__ void fill_random(TYPE* out, i64 count, i64 seed, int distribution,
                                       float scale, float offset, float chance) {
  for_each_index(count, [&](i64 i) {
    const float value = draw(static_cast<Distribution>(distribution), chance, random_bits(seed, i));
    out[i] = from_float<TYPE>(offset + scale * value);
  });
}

}  // namespace hone
