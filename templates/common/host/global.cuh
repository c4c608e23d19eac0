// The host device's twin of ptx/global.cuh.
#pragma once

#include "common/types.cuh"

namespace hone {

template <class Vector>
Vector load_once(const Vector* source) {
  host::check_alignment(source, 16);
  return *source;
}

inline void store_if(bool condition, float* destination, float value) {
  if (condition) *destination = value;
}

inline void raise_counter(u32* counter, u32 by = 1) { atomicAdd(counter, by); }

inline u32 read_counter(const u32* counter) { return *static_cast<const volatile u32*>(counter); }

HONE_HARDWARE void prefetch(const void* address) { host::check_bounds(address, 1, false); }

HONE_HARDWARE void warp_prefetch(const void* start, int bytes) {
  host::check_alignment(start, 16);
  if (bytes % 16 != 0) host::fault("a prefetch's size is not a multiple of 16 bytes");
  host::check_bounds(start, bytes, false);
}

}  // namespace hone
