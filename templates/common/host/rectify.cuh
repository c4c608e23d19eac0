// The host device's twin of ptx/rectify.cuh.
#pragma once

#include "common/host/numeric.cuh"

namespace hone {

template <class T>
u32 rectify(u32 word) {
  const auto rectified = [](float x) { return x <= 0 ? 0 : x; };
  if constexpr (kSame<T, float>) {
    return __float_as_uint(rectified(__uint_as_float(word)));
  } else {
    const float2 pair = unpack<T>(word);
    return pack<T>(rectified(pair.x), rectified(pair.y));
  }
}

inline u32 rectify_without_nan(u32 word) {
  const float2 pair = unpack<bf16>(word);
  return pack<bf16>(pair.x > 0 ? pair.x : 0, pair.y > 0 ? pair.y : 0);
}

}  // namespace hone
