// The way back down a TSQR's tree. A block replaces a node's reflectors V by Q X, where X is the
// node's square of the stack, or for the root the identity.
//
// With E the columns of the identity that are the node's pivot rows, Q X = E X - V Z, and
// Z = T V'E X. A lane has one column of the result.
//
// Constants: REAL.
#include "qr/kernels/blocked/tree_node.cuh"

namespace hone::qr_op {

constexpr int kChunkRows = kExpandChunkBytes / sizeof(Real);

using Square = Real[kPanelWidth][kPanelWidth];

struct alignas(16) ExpandShared {
  Square pivot_rows;
  Square x;
  Square gram;
  Square z;
  Real chunks[kBlockedWarps][kChunkRows][kPanelWidth];
};
static_assert(sizeof(ExpandShared) == expand_shared_bytes(sizeof(Real)));

/// From the first three squares. Here a lane has a row of Z, and a warp a few of its columns.
__device__ __forceinline__ void solve_for_z(ExpandShared& shared) {
  constexpr int kOwn = kPanelWidth / kBlockedWarps;
  const int lane = lane_id();
  const int first = kOwn * warp_id();
  Real sums[kOwn] = {};
#pragma unroll 8
  for (int j = 0; j < kPanelWidth; ++j) {
#pragma unroll
    for (int i = 0; i < kOwn; ++i)
      sums[i] = fma(shared.pivot_rows[j][lane], shared.x[j][first + i], sums[i]);
  }
  // The inverse of T is V'V above the diagonal and 1 / tau on it, so this is a back substitution.
  const Real tau = shared.gram[lane][lane];
#pragma unroll 8
  for (int j = kPanelWidth - 1; j >= 0; --j) {
    const Real product = lane < j ? shared.gram[j][lane] : 0;
#pragma unroll
    for (Real& sum : sums) sum = fma(-product, __shfl_sync(kAllLanes, tau * sum, j), sum);
  }
#pragma unroll
  for (int i = 0; i < kOwn; ++i) shared.z[lane][first + i] = tau * sums[i];
}

/// The arguments are those that qr_panel had. The first rows of the stack replace those of `v`.
extern "C" __global__ void __launch_bounds__(kBlockedThreads, 2)
    qr_expand(Real* v, i64 row_stride, i64 column_stride, i64 stride, const Real* stack,
              i64 stack_stride, const Real* grams, const int* pivots, int rows, int width,
              int leaves) {
  auto& shared = dynamic_shared_as<ExpandShared>();
  follow_previous_kernel();
  const TreeNode node(rows, width, leaves);
  const int lane = lane_id();
  const int warp = warp_id();
  const bool has_column = lane < width;
  const Matrix<Real> whole{v + node.matrix * stride, row_stride, column_stride};
  const Matrix<Real> own = whole.from(node.first_row, 0);
  stack += node.matrix * stack_stride;

  const int pivot = has_column ? pivots[i64{blockIdx.x} * width + lane] : -1;
#pragma unroll
  for (int round = 0; round < kPanelWidth / kBlockedWarps; ++round) {
    const int j = round * kBlockedWarps + warp;
    const int row = __shfl_sync(kAllLanes, pivot, j);
    const bool exists = has_column && j < width;
    const int at = j * width + lane;
    shared.pivot_rows[j][lane] = exists ? own(row, lane) : 0;
    shared.gram[j][lane] = exists ? grams[i64{blockIdx.x} * width * width + at] : 0;
    const Real identity = j == lane ? 1 : 0;
    shared.x[j][lane] = exists && !node.is_root ? stack[node.place_in_stack(width) + at] : identity;
    if (exists && !node.is_root && node.leaf == 0) whole(j, lane) = stack[at];
  }
  __syncthreads();
  solve_for_z(shared);
  __syncthreads();
  Real z[kPanelWidth];
#pragma unroll
  for (int i = 0; i < kPanelWidth; ++i) z[i] = shared.z[i][lane];

  auto& chunk = shared.chunks[warp];
#pragma unroll 1
  for (int first = warp * kChunkRows; first < node.rows; first += kBlockedWarps * kChunkRows) {
    const int count = min(kChunkRows, node.rows - first);
    __syncwarp();
    const Real* source = &own(first, lane);
#pragma unroll 8
    for (int r = 0; r < kChunkRows; ++r, source += row_stride)
      fetch_or_zero(&chunk[r][lane], source, has_column && r < count);
    commit_copies();
    wait_for_copies<0>();
    __syncwarp();
#pragma unroll 2
    for (int r = 0; r < count; ++r) {
      const u32 steps = __ballot_sync(kAllLanes, pivot == first + r ? 1 : 0);
      Real sums[2] = {};
      for_each_in_line(chunk[r],
                       [&](int i, Real of_v) { sums[i % 2] = fma(of_v, z[i], sums[i % 2]); });
      const Real of_x = steps != 0 ? shared.x[__ffs(static_cast<int>(steps)) - 1][lane] : 0;
      if (has_column) own(first + r, lane) = of_x - (sums[0] + sums[1]);
    }
  }
}

}  // namespace hone::qr_op
