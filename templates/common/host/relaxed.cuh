// The host device's twin of ptx/relaxed.cuh.
#pragma once

#include "common/types.cuh"

namespace hone {

/// A thread that polls must let the writer run.
inline uint4 load_relaxed(const uint4* source) {
  __nanosleep(0);
  host::check_alignment(source, 16);
  return *source;
}

inline void store_relaxed(u32* destination, u32 word) { *destination = word; }

inline void store_relaxed(uint4* destination, uint4 words) {
  host::check_alignment(destination, 16);
  *destination = words;
}

}  // namespace hone
