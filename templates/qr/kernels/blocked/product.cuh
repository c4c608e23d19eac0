// c = a b or c = start - a b on the tensor cores, with the precision of fp32 or fp64, for any
// alignment.
//
// A block owns a tile of c and one part of K, and brings k-tiles in by cp.async. Split-K leaves
// each part's product in a matrix of its own. Each k-tile is summed from zero and then added to the
// total, so that neither the tensor cores' rounding toward zero nor many equal terms pile up.
//
// Constants: REAL; TILE_N; A_MAJOR and B_MAJOR, each k or mn; SUBTRACTS; GATED.
#include "common/mma/full_precision.cuh"
#include "qr/kernels/blocked/product_tiles.cuh"

namespace hone::qr_op {

constexpr ProductTiling kTiling{sizeof(Real), TILE_N};
constexpr int kStages = ProductTiling::kStages;
constexpr int kThreads = kTiling.threads;
constexpr int kTileM = ProductTiling::kTileM;
constexpr int kWarpM = kTiling.warp_m;
constexpr int kWarpN = ProductTiling::kWarpN;

struct ProductStage {
  OperandTile<kTileM, Major::A_MAJOR> a;
  OperandTile<TILE_N, Major::B_MAJOR> b;
};
static_assert(kStages * sizeof(ProductStage) <= kTiling.shared_bytes);

/// A warp's part of c, as 16x8 accumulators.
using Totals = Real[kWarpM / 16][kWarpN / 8][4];

/// (row, column) is the corner of the warp's part within the tile.
__device__ __forceinline__ void add_k_tile(Totals& totals, const ProductStage& stage, int row,
                                           int column) {
  const int g = lane_id() / 4;
  Totals sums = {};
#pragma unroll
  for (int step = 0; step < kDepth / 8; ++step) {
    const int k = 8 * step + lane_id() % 4;
    FullOperand<Real, 2> b[kWarpN / 8];
#pragma unroll
    for (int i = 0; i < kWarpN / 4; ++i)
      b[i / 2].set(i % 2, stage.b(column + i / 2 * 8 + g, k + i % 2 * 4));
#pragma unroll
    for (int down = 0; down < kWarpM / 16; ++down) {
      FullOperand<Real, 4> a;
#pragma unroll
      for (int i = 0; i < 4; ++i) a.set(i, stage.a(row + 16 * down + i % 2 * 8 + g, k + i / 2 * 4));
#pragma unroll
      for (int across = 0; across < kWarpN / 8; ++across)
        full_product(sums[down][across], a, b[across]);
    }
  }
#pragma unroll
  for (int i = 0; i < kWarpM * kWarpN / 32; ++i) {
    const Real sum = sums[i / 16][i / 4 % 4][i % 4];
    totals[i / 16][i / 4 % 4][i % 4] += SUBTRACTS != 0 ? -sum : sum;
  }
}

/// Each part of K has its c `part_stride` further on. Below its first `read_rows`, `start` is taken
/// as zero. c may be `start`, or `a` if one tile spans its columns. If GATED, a matrix is left
/// alone unless it `is_wanted`.
extern "C" __global__ void __launch_bounds__(kThreads, 1)
    qr_product(Real* c, i64 row_stride, i64 column_stride, i64 c_stride, i64 part_stride,
               const Real* a, i64 a_leading, i64 a_stride, const Real* b, i64 b_leading,
               i64 b_stride, int m, int n, int k, int part_k, int read_rows, Real* start,
               i64 start_row_stride, i64 start_column_stride, i64 start_stride,
               const int* is_wanted) {
  auto& stages = dynamic_shared_as<ProductStage[kStages]>();
  const Job job = Jobs<kTileM, TILE_N>{m, n, k, part_k}[blockIdx.x];
  if (GATED != 0 && is_wanted[job.matrix] == 0) return;
  const Source<Major::A_MAJOR> left(a + job.matrix * a_stride, a_leading, job.row, m, job.first_k);
  const Source<Major::B_MAJOR> right(b + job.matrix * b_stride, b_leading, job.column, n,
                                     job.first_k);
  const auto fetch = [&](int k_tile) {
    if (k_tile * kDepth < job.depth) {
      stages[k_tile % kStages].a.fetch<kThreads>(left, k_tile * kDepth, job.depth);
      stages[k_tile % kStages].b.fetch<kThreads>(right, k_tile * kDepth, job.depth);
    }
    commit_copies();
  };
#pragma unroll 1
  for (int k_tile = 0; k_tile < kStages - 1; ++k_tile) fetch(k_tile);

  const int row = warp_id() / (TILE_N / kWarpN) * kWarpM;
  const int column = warp_id() % (TILE_N / kWarpN) * kWarpN;
  const int rows = left.extent - row;
  const int columns = right.extent - column;
  const Matrix<Real> own =
      Matrix<Real>{c + job.matrix * c_stride + job.part * part_stride, row_stride, column_stride}
          .from(job.row + row, job.column + column);
  Totals totals = {};
  if constexpr (SUBTRACTS != 0) {
    const Matrix<Real> whole{start + job.matrix * start_stride, start_row_stride,
                             start_column_stride};
    move_totals<false>(totals, whole.from(job.row + row, job.column + column),
                       read_rows - job.row - row, columns);
  }
#pragma unroll 1
  for (int k_tile = 0; k_tile * kDepth < job.depth; ++k_tile) {
    wait_for_copies<kStages - 2>();
    __syncthreads();
    fetch(k_tile + kStages - 1);
    if (rows > 0 && columns > 0) add_k_tile(totals, stages[k_tile % kStages], row, column);
  }
  move_totals<true>(totals, own, rows, columns);
}

}  // namespace hone::qr_op
