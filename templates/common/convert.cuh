// Copies an array from one built-in type to another.
//
// Constants: FROM and TO, the element types.
#include "common/warp.cuh"

namespace hone {

extern "C" __global__ void convert_elements(TO* out, const FROM* in, i64 count) {
  for_each_index(count, [&](i64 i) { out[i] = static_cast<TO>(in[i]); });
}

}  // namespace hone
