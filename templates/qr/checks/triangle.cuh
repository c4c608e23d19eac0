// The triangle T for which H_0 H_1 ... = I - V T V', from V'V. A warp takes a row. Both matrices
// are row-major.
//
// Constants: REAL, the type of tau.
#include "qr/kernels/matrix.cuh"

namespace hone::qr_op {

extern "C" __global__ void qr_triangle(double* __restrict__ triangle,
                                       const double* __restrict__ gram,
                                       const REAL* __restrict__ tau, i64 tau_stride, i64 batch,
                                       int width) {
  for_each_index(batch * width * 32, [&](i64 index) {
    constexpr int kPerLane = kExactBlock / 32;
    const i64 matrix = index / 32 / width;
    const int row = static_cast<int>(index / 32 % width);
    const i64 start = matrix * width * width;
    double* out = triangle + start + row * width;
    for (int column = lane_id(); column < row; column += 32) out[column] = 0;

    // T[row, j] = -tau_j sums[j], where the sums are over k below j of T[row, k] gram[k, j].
    double sums[kPerLane];
#pragma unroll
    for (int part = 0; part < kPerLane; ++part) sums[part] = 32 * part + lane_id() == row ? -1 : 0;
#pragma unroll
    for (int owner = 0; owner < kPerLane; ++owner) {
#pragma unroll 4
      for (int k = max(row, 32 * owner); k < min(width, 32 * owner + 32); ++k) {
        const double element =
            -tau[matrix * tau_stride + k] * __shfl_sync(kAllLanes, sums[owner], k % 32);
        if (lane_id() == 0) out[k] = element;
#pragma unroll
        for (int part = owner; part < kPerLane; ++part) {
          const int j = 32 * part + lane_id();
          if (j > k && j < width) sums[part] += element * gram[start + k * width + j];
        }
      }
    }
  });
}

}  // namespace hone::qr_op
