// An operand has PARTS parts. With 2 it is a bf16 value plus a bf16 remainder, which together have
// 16 bits and fp32's range. A product then has three terms: that of the remainders is left out.
#pragma once

#include "common/tile/split_precision.cuh"

namespace hone::pair_op {

/// Stores the parts of value(0), value(1) and so on, `pitch` apart and the high one first.
template <int kParts, class Half, int kCount, class Value>
__device__ __forceinline__ void store_parts(Packed<Half, kCount>* first, int pitch, Value value) {
  Packed<Half, kCount> parts[kParts];
#pragma unroll
  for (int word = 0; word < kCount / 2; ++word) {
    float2 pair = {value(2 * word), value(2 * word + 1)};
#pragma unroll
    for (int part = 0; part < kParts; ++part)
      parts[part].words[word] = take_part<Half>(pair.x, pair.y);
  }
#pragma unroll
  for (int part = 0; part < kParts; ++part) first[part * pitch] = parts[part];
}

}  // namespace hone::pair_op
