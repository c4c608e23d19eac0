// Copies an array from one type to another.
//
// Constants: FROM and TO, the element types.
#include "common/thread.cuh"
#include "common/tile/convert.cuh"

namespace hone {

extern "C" __global__ void convert_elements(TO* out, const FROM* in, i64 count) {
  for_each_index(count, [&](i64 i) { out[i] = converted<TO>(in[i]); });
}

}  // namespace hone
