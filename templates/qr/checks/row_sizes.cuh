// The sizes of the rows of the test matrices that are judged row by row.
#pragma once

#include "qr/kernels/matrix.cuh"

namespace hone::qr_op {

/// From 1 down to 10^-decades.
__device__ inline float graded(int index, int count, float decades) {
  return exp10f(-decades * static_cast<float>(index) / static_cast<float>(max(count - 1, 1)));
}

/// No row is larger than a pivot's row above it. Otherwise LAPACK too would lose the small ones.
__device__ inline float row_size(Family family, int i, int m, int n) {
  constexpr float kSmall = 1e-10F;
  switch (family) {
    case Family::falling_rows: return graded(i, m, 10);
    case Family::heavy_rows: return i <= min(m, n) / 3 ? 1 : kSmall;
    default: return i == m - 1 || (i >= n && i % 50 == 0) ? kSmall : 1;
  }
}

}  // namespace hone::qr_op
