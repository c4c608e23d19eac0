// Puts some rows of a checkpoint's tensor where the model keeps them.
//
// Constants: FROM and TYPE, the element types.
#include "common/thread.cuh"
#include "common/tile/convert.cuh"

namespace hone::rwkv7_op {

/// Sets `is_spoilt` if any of them is not finite there.
extern "C" __global__ void rwkv7_place(TYPE* out, u32* is_spoilt, const FROM* in, i64 count,
                                       i64 columns, i64 row_stride, i64 column_stride) {
  for_each_index(count, [&](i64 i) {
    const TYPE value = converted<TYPE>(in[i]);
    out[i / columns * row_stride + i % columns * column_stride] = value;
    if (!isfinite(to_float(value))) atomicMax(is_spoilt, 1U);
  });
}

}  // namespace hone::rwkv7_op
