// The way back down a TSQR's tree. A block replaces a node's reflectors V by Q X, where X is the
// node's square of the stack, or for the root the identity.
//
// With E the columns of the identity that are the node's pivot rows, Q X = E X - V Z, and
// Z = T V'E X. The block solves for Z, and then each warp takes chunks of rows. The root keeps
// the ones of V out of its sums, as form_weights.cuh explains.
//
// Constants: REAL; WIDTH.
#include "qr/kernels/blocked/node_tile.cuh"

namespace hone::qr_op {

/// As many lanes share a row as fill a sector of memory in fp32. A lane has 128 bytes of a chunk.
constexpr int kColumnLanes = WIDTH < kBlockedWarps ? WIDTH : kBlockedWarps;
constexpr int kRowLanes = 32 / kColumnLanes;
constexpr int kHeldRows = 128 / sizeof(Real) * kColumnLanes / WIDTH;
constexpr int kChunkRows = kHeldRows * kRowLanes;
constexpr int kMostRows = most_node_rows(most_panel_warps(sizeof(Real)), WIDTH);

using Chunk = NodeTile<kHeldRows, kRowLanes, kColumnLanes>;

struct ExpandShared {
  Real pivot_rows[WIDTH][WIDTH];
  Real gram[WIDTH][WIDTH];
  Chunk::Row x[WIDTH + 1];  ///< The last is zeros.
  Chunk::Row z[WIDTH];
  u8 rows_of_x[kMostRows];  ///< Which row of `x` each row of E X is.
};

/// Here a lane has a row of Z, and a warp one part of each row.
__device__ __forceinline__ void solve_for_z(ExpandShared& shared, int part, bool is_root) {
  const int row = lane_id() % WIDTH;
  Chunk::Part z{};
#pragma unroll 8
  for (int j = 0; j < WIDTH; ++j) {
    const Chunk::Part x = shared.x[j].parts[part];
#pragma unroll
    for (int c = 0; c < Chunk::kColumns; ++c)
      z.slots[c] = fma(shared.pivot_rows[j][row], x.slots[c], z.slots[c]);
  }
  // The inverse of T is V'V above the diagonal and 1 / tau on it, so this is a back substitution.
  const Real tau = shared.gram[row][row];
#pragma unroll
  for (Real& sum : z.slots) sum *= tau;
#pragma unroll 8
  for (int j = WIDTH - 1; j >= 0; --j) {
    const Real product = row < j ? tau * shared.gram[j][row] : 0;
#pragma unroll
    for (Real& sum : z.slots) sum = fma(-product, __shfl_sync(kAllLanes, sum, j), sum);
  }
  __syncwarp();
  if (lane_id() >= WIDTH) return;
  if (is_root) {
    Chunk::Part& x = shared.x[row].parts[part];
#pragma unroll
    for (int c = 0; c < Chunk::kColumns; ++c) {
      z.slots[c] = fma(tau, x.slots[c], z.slots[c]);
      x.slots[c] -= z.slots[c];
    }
  }
  shared.z[row].parts[part] = z;
}

/// E X - V Z, where the thread's rows start at `first`.
__device__ __forceinline__ Chunk expanded(const Chunk& v, const ExpandShared& shared, int first) {
  const int part = Chunk::column_lane();
  Chunk result{};
#pragma unroll 1
  for (int lane = 0; lane < kColumnLanes; ++lane) {
#pragma unroll
    for (int k = 0; k < Chunk::kColumns; ++k) {
      const Chunk::Part z = shared.z[k * kColumnLanes + lane].parts[part];
#pragma unroll
      for (int r = 0; r < kHeldRows; ++r) {
        const Real of_v = Chunk::from_lane(lane, v.rows[r].slots[k]);
#pragma unroll
        for (int c = 0; c < Chunk::kColumns; ++c)
          result.rows[r].slots[c] = fma(-of_v, z.slots[c], result.rows[r].slots[c]);
      }
    }
  }
#pragma unroll
  for (int r = 0; r < kHeldRows; ++r) {
    const Chunk::Part x = shared.x[shared.rows_of_x[first + r * kRowLanes]].parts[part];
#pragma unroll
    for (int c = 0; c < Chunk::kColumns; ++c) result.rows[r].slots[c] += x.slots[c];
  }
  return result;
}

/// The arguments are those that qr_panel had. The first rows of the stack replace those of `v`.
extern "C" __global__ void __launch_bounds__(kBlockedThreads, 2)
    qr_expand(Real* v, i64 row_stride, i64 column_stride, i64 stride, const Real* stack,
              i64 stack_stride, const Real* grams, const int* pivots, int rows, int width,
              int leaves, const int* is_done, int was_tried) {
  __shared__ ExpandShared shared;
  const TreeNode node(rows, width, leaves);
  if (node.is_spare(is_done, was_tried)) return;
  const int warp = warp_id();
  const Matrix<Real> whole{v + node.matrix * stride, row_stride, column_stride};
  const Matrix<Real> own = whole.from(node.first_row, 0);
  stack += node.matrix * stack_stride;
  const int column = thread_id() % WIDTH;
  const int pivot = column < width ? pivots[i64{blockIdx.x} * width + column] : 0;

  // The first chunk is on its way during the solve.
  const int row_lane = lane_id() / kColumnLanes;
  Chunk chunk;
  const auto load = [&](int first) {
    chunk.load(own.from(first + row_lane, 0), Chunk::rows_among(node.rows - first - row_lane),
               width);
  };
  load(warp * kChunkRows);

  // Every load starts before the first is used.
  using Square = BlockSquare<kBlockedThreads>;
  const Square top({stack, width, 1}, !node.is_root && node.leaf == 0 ? width : 0);
  Square x({stack + node.place_in_stack(width), width, 1}, node.is_root ? 0 : width);
  Square gram({grams + i64{blockIdx.x} * width * width, width, 1}, width);
  Square pivot_rows;
  pivot_rows.for_each([&](int j, Real& element) {
    const int row = __shfl_sync(kAllLanes, pivot, j, WIDTH);
    element = j < width && column < width ? own(row, column) : 0;
  });
  const auto share = [&](auto& to, Square& square) {
    square.for_each([&](int j, Real element) {
      if (j < WIDTH) to[j][column] = element;
    });
  };
  if (node.is_root) {
    // The transpose of V'Y takes the place of the pivots' rows.
    const auto for_q = [&](int j, Real& of_x, Real& of_gram, Real& of_v) {
      const Real tau = __shfl_sync(kAllLanes, of_gram, j, WIDTH);
      const Real with_y = column < j ? fma(of_v, 1 - tau, -tau * of_gram) : 0;
      of_x = j == column ? 1 : 0;
      of_gram += of_v;
      of_v = with_y;
    };
    x.for_each(for_q, gram, pivot_rows);
  }
  share(shared.x, x);
  share(shared.gram, gram);
  share(shared.pivot_rows, pivot_rows);
  top.store(whole);
  if (thread_id() < WIDTH) shared.x[WIDTH][column] = 0;
  for (int i = thread_id(); i < kMostRows; i += kBlockedThreads) shared.rows_of_x[i] = WIDTH;
  __syncthreads();
  if (thread_id() < width) shared.rows_of_x[pivot] = static_cast<u8>(column);
  if (warp < kColumnLanes) solve_for_z(shared, warp, node.is_root);
  __syncthreads();

#pragma unroll 1
  for (int first = warp * kChunkRows; first < node.rows; first += kBlockedWarps * kChunkRows) {
    const int row = first + row_lane;
    expanded(chunk, shared, row).store(own.from(row, 0), Chunk::rows_among(node.rows - row), width);
    if (const int next = first + kBlockedWarps * kChunkRows; next < node.rows) load(next);
  }
}

}  // namespace hone::qr_op
