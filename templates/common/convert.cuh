// Copies an array from fp32 or fp64 to either.
//
// Constants: FROM and TO, the element types.
#include "common/warp.cuh"

namespace hone {

extern "C" __global__ void convert_elements(TO* out, const FROM* in, i64 count) {
  for_each_index(count, [&](i64 i) { out[i] = static_cast<TO>(in[i]); });
}

}  // namespace hone
