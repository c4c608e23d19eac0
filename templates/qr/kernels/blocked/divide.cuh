// The last step of a panel's Cholesky QR: each row times the inverse of a triangle, in place, on
// the tensor cores in fp64.
//
// A warp keeps the inverse in registers and takes chunks of rows. A chunk is held as accumulators
// are. That serves as a left operand too, since the right one has its k indices in the same order.
//
// Constants: REAL.
#include "common/mma/full_precision.cuh"
#include "qr/kernels/blocked/product_tiles.cuh"

namespace hone::qr_op {

constexpr int kOctets = kPanelWidth / 8;
constexpr int kChunkRows = divide_chunk_rows(sizeof(Real));

/// `blocks` share each panel. Its inverse is the first of its `part_count` squares.
extern "C" __global__ void __launch_bounds__(32 * kDivideWarps)
    qr_divide(const int* is_done, const double* parts, Real* a, i64 row_stride, i64 column_stride,
              i64 stride, int rows, int width, int part_count, int blocks) {
  const i64 matrix = blockIdx.x / blocks;
  if (is_done[matrix] == 0) return;
  const Matrix<Real> panel{a + matrix * stride, row_stride, column_stride};
  const auto own =
      Matrix<const double>{parts + matrix * part_count * kPanelWidth * kPanelWidth, kPanelWidth, 1}
          .from(lane_id() % 4 * 2, lane_id() / 4);
  double inverse[kOctets][kOctets][2];
#pragma unroll
  for (int i = 0; i < 2 * kOctets * kOctets; ++i) {
    const int down = i / 2 / kOctets;
    const int across = i / 2 % kOctets;
    if (down <= across) inverse[down][across][i % 2] = own(8 * down + i % 2, 8 * across);
  }

  const int warp = static_cast<int>(blockIdx.x % blocks) * kDivideWarps + warp_id();
#pragma unroll 1
  for (int first = warp * kChunkRows; first < rows; first += blocks * kDivideWarps * kChunkRows) {
    Real chunk[kChunkRows / 16][kOctets][4] = {};
    move_totals<false>(chunk, panel.from(first, 0), rows - first, width);
#pragma unroll
    for (Real(&tile)[kOctets][4] : chunk) {
      double sums[kOctets][4] = {};
#pragma unroll
      for (int step = 0; step < kOctets; ++step) {
        const double left[4] = {tile[step][0], tile[step][2], tile[step][1], tile[step][3]};
#pragma unroll
        for (int octet = step; octet < kOctets; ++octet)
          mma_f64(sums[octet], left, inverse[step][octet][0], inverse[step][octet][1]);
#pragma unroll
        for (int i = 0; i < 4; ++i) tile[step][i] = static_cast<Real>(sums[step][i]);
      }
    }
    move_totals<true>(chunk, panel.from(first, 0), rows - first, width);
  }
}

}  // namespace hone::qr_op
