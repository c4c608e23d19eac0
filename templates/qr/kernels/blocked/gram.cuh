// The first step of a panel's Cholesky QR: its Gram matrix A'A, on the tensor cores in fp64.
//
// A block takes one of `part_count` parts of a panel's rows, and leaves that part's sum in a square
// of `parts`. Its warps take chunks of rows in turn. Only the upper triangle is written.
//
// Constants: REAL.
#include "common/mma/full_precision.cuh"
#include "qr/kernels/blocked/real.cuh"

namespace hone::qr_op {

constexpr int kOctets = kPanelWidth / 8;
/// The mmas of a chunk along K, each of 8 rows. A lane has 128 bytes of it in flight.
constexpr int kSteps = 16 / sizeof(Real);

/// As 16x8 accumulators.
using Sums = double[2][kOctets][4];

/// `chunk` starts at the lane's first element, and has so many `rows` and `columns` from there.
__device__ __forceinline__ void add_chunk(Sums& sums, Matrix<const Real> chunk, int rows,
                                          int columns) {
  Real elements[2 * kSteps][kOctets];
#pragma unroll
  for (int i = 0; i < 2 * kSteps * kOctets; ++i) {
    const int row = i / kOctets * 4;
    const int column = i % kOctets * 8;
    elements[i / kOctets][i % kOctets] = row < rows && column < columns ? chunk(row, column) : 0;
  }
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const Real(&low)[kOctets] = elements[2 * step];
    const Real(&high)[kOctets] = elements[2 * step + 1];
#pragma unroll
    for (int down = 0; down < 2; ++down) {
      const double a[4] = {low[2 * down], low[2 * down + 1], high[2 * down], high[2 * down + 1]};
#pragma unroll
      for (int octet = 2 * down; octet < kOctets; ++octet)
        mma_f64(sums[down][octet], a, low[octet], high[octet]);
    }
  }
}

extern "C" __global__ void __launch_bounds__(32 * kGramWarps)
    qr_gram(double* parts, const Real* a, i64 row_stride, i64 column_stride, i64 stride, int rows,
            int width, int part_count) {
  constexpr int kCopies = 4;
  __shared__ double copies[kCopies][kPanelWidth][kPanelWidth + 8];
  const int warp = warp_id();
  const int g = lane_id() / 4;
  const int t = lane_id() % 4;
  const int part = static_cast<int>(blockIdx.x % part_count);
  const Matrix<const Real> panel{a + blockIdx.x / part_count * stride, row_stride, column_stride};

  Sums sums = {};
#pragma unroll 1
  for (int first = (warp * part_count + part) * 8 * kSteps; first < rows;
       first += kGramWarps * part_count * 8 * kSteps)
    add_chunk(sums, panel.from(first + t, g), rows - first - t, width - g);

#pragma unroll 1
  for (int round = 0; round < kGramWarps / kCopies; ++round) {
    if (warp / kCopies == round) {
#pragma unroll
      for (int i = 0; i < 8 * kOctets; ++i) {
        const int down = i / 16;
        const int octet = i / 4 % kOctets;
        if (octet < 2 * down) continue;
        double& sum =
            copies[warp % kCopies][16 * down + i / 2 % 2 * 8 + g][8 * octet + 2 * t + i % 2];
        sum = sums[down][octet][i % 4] + (round > 0 ? sum : 0);
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int first = 0; first < kPanelWidth; first += kGramWarps) {
    const int row = first + warp;
    const int column = lane_id();
    if (column < row) continue;
    parts[(i64{blockIdx.x} * kPanelWidth + row) * kPanelWidth + column] =
        (copies[0][row][column] + copies[1][row][column]) +
        (copies[2][row][column] + copies[3][row][column]);
  }
}

}  // namespace hone::qr_op
