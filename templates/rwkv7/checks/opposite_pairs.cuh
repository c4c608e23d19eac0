// Test data: every second run of `stride` elements becomes the negative of the run before it.
//
// Constants: TYPE.
#include "common/thread.cuh"
#include "common/tile/convert.cuh"

namespace hone::rwkv7_op {

extern "C" __global__ void make_opposite_pairs(TYPE* data, i64 count, i64 stride) {
  for_each_index(count, [&](i64 i) {
    if (i / stride % 2 == 1) data[i] = from_float<TYPE>(-to_float(data[i - stride]));
  });
}

}  // namespace hone::rwkv7_op
