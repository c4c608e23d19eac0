// Copies the reflectors of a block into a column-major V, with zeros above `diagonal`.
//
// Constants: REAL; SPLITS, whether `lows` gets their low parts, laid out as V is.
#include "qr/kernels/blocked/real.cuh"
#include "qr/kernels/blocked/tf32_parts.cuh"

namespace hone::qr_op {

/// A block takes 32 columns of kGatherRows rows, and turns them in shared memory if `h` is
/// row-major.
extern "C" __global__ void __launch_bounds__(kBlockedThreads)
    qr_gather(Real* v, float* lows, i64 pitch, const Real* h, i64 row_stride, i64 column_stride,
              i64 stride, int rows, int width, int diagonal) {
  __shared__ Real tile[kGatherRows][33];
  const u32 across = pieces(width, 32);
  const u32 down = pieces(rows, kGatherRows);
  const int column = static_cast<int>(blockIdx.x % across) * 32;
  const int row = static_cast<int>(blockIdx.x / across % down) * kGatherRows;
  const i64 matrix = blockIdx.x / across / down;
  const Matrix<const Real> source{h + matrix * stride, row_stride, column_stride};
  const auto for_each_element = [&](bool down_columns, auto visit) {
#pragma unroll
    for (int first = 0; first < kGatherRows; first += kBlockedWarps) {
      const int line = first % 32 + thread_id() / 32;
      const int i = first / 32 * 32 + (down_columns ? lane_id() : line);
      const int j = down_columns ? line : lane_id();
      visit(tile[i][j], row + i, column + j, row + i < rows && column + j < width);
    }
  };
  for_each_element(row_stride == 1, [&](Real& element, int i, int j, bool exists) {
    fetch_or_zero(&element, &source(i, j), exists && i > j);
  });
  commit_copies();
  wait_for_copies<0>();
  __syncthreads();
  for_each_element(true, [&](Real element, int i, int j, bool exists) {
    if (!exists) return;
    const i64 at = (matrix * width + j) * pitch + i;
    if (i == j) element = static_cast<Real>(diagonal);
    v[at] = element;
    if constexpr (SPLITS != 0) lows[at] = low_part(static_cast<float>(element));
  });
}

}  // namespace hone::qr_op
