// What the blocked method's kernels share: their type, and the scales of columns.
//
// Constants: REAL, which is f32 or f64.
#pragma once

#include "qr/kernels/blocked/layout.hpp"
#include "qr/kernels/matrix.cuh"

namespace hone::qr_op {

using Real = REAL;

/// The elements of one access of 16 bytes.
struct alignas(16) Vector {
  static constexpr int kCount = 16 / sizeof(Real);

  Real elements[kCount];
};

/// A column's size is the exponent of its largest element plus this, or 0 if it is all zeros.
constexpr int kSizeBias = 2000;

/// The power of two that brings a column to 2^40. Its sum of squares then fits fp32, and rows that
/// are 10^30 times smaller keep all their bits.
__device__ __forceinline__ int shift_for(u32 size) {
  return size == 0 ? 0 : 40 + kSizeBias - static_cast<int>(size);
}

}  // namespace hone::qr_op
