// The host device's twin of ptx/wgmma_overwrite.cuh.
#pragma once

#include "common/host/wgmma.cuh"

namespace hone {

template <class T, int kOctets, Major kA, Major kB>
HONE_HARDWARE void wgmma_overwrite(float (&acc)[kOctets][4], MatrixDescriptor<T, kA> a,
                                   MatrixDescriptor<T, kB> b) {
  __real_memset(acc, 0, sizeof acc);
  wgmma(acc, a, b);
}

inline void pin_registers(Fragment& /*a*/) {}

}  // namespace hone
