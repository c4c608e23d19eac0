// c = a b or c -= a b on the tensor cores, with the precision of fp32 or fp64, for any alignment.
//
// A block owns a tile of c and one part of K, and brings k-tiles in by cp.async. Split-K leaves
// each part's product in a matrix of its own. Each k-tile is summed from zero and then added to the
// total, so that neither the tensor cores' rounding toward zero nor many equal terms pile up.
//
// Constants: REAL; TILE_M and TILE_N; A_MAJOR and B_MAJOR, each k or mn; SUBTRACTS.
#include "common/mma/full_precision.cuh"
#include "qr/kernels/blocked/real.cuh"

namespace hone::qr_op {

constexpr ProductTiling kTiling{sizeof(Real), TILE_M, TILE_N};
constexpr int kStages = ProductTiling::kStages;
constexpr int kThreads = kTiling.threads;
constexpr int kDepth = kTiling.tile_k;
constexpr int kWarpM = kTiling.warp_m;
constexpr int kWarpN = ProductTiling::kWarpN;

/// An operand in global memory, from a tile's first row or column and a part's first k index on.
template <Major kMajor>
struct Source {
  const Real* start;
  i64 leading;
  int extent;  ///< Along M or N.

  __device__ __forceinline__ Source(const Real* matrix, i64 line_stride, int first, int size, int k)
      : start(matrix + (kMajor == Major::k ? first * line_stride + k : k * line_stride + first)),
        leading(line_stride),
        extent(size - first) {}
};

/// A k-tile of an operand, laid out as in global memory. Its padding spreads a fragment over the
/// banks.
template <int kExtent, Major kMajor>
struct OperandTile {
  static constexpr bool kAlongK = kMajor == Major::k;
  static constexpr int kLines = kAlongK ? kExtent : kDepth;
  static constexpr int kLength = kAlongK ? kDepth : kExtent;

  alignas(16) Real lines[kLines][kLength + (kAlongK ? 4 : 32 / sizeof(Real))];

  __device__ __forceinline__ Real operator()(int index, int k) const {
    return kAlongK ? lines[index][k] : lines[k][index];
  }

  /// Starts to copy the k indices from `k` on, with zeros past `end_k` and past the extent.
  __device__ __forceinline__ void fetch(const Source<kMajor>& source, int k, int end_k) {
    const Real* const start = source.start + (kAlongK ? k : k * source.leading);
    const int count = kAlongK ? source.extent : end_k - k;
    const int length = min(kAlongK ? end_k - k : source.extent, kLength);
    if (reinterpret_cast<u64>(start) % 16 == 0 && (source.leading | length) % Vector::kCount == 0) {
      constexpr int kAcross = kLength / Vector::kCount;
      const int along = thread_id() % kAcross * Vector::kCount;
      int line = thread_id() / kAcross;
      const Real* from = start + line * source.leading + along;
#pragma unroll
      for (int i = 0; i < kLines * kAcross / kThreads; ++i) {
        copy_async_or_zero(reinterpret_cast<uint4*>(&lines[line][along]),
                           reinterpret_cast<const uint4*>(from), line < count && along < length);
        line += kThreads / kAcross;
        from += kThreads / kAcross * source.leading;
      }
      return;
    }
#pragma unroll 2
    for (u32 i = threadIdx.x; i < kLines * kLength; i += kThreads) {
      const int line = static_cast<int>(i / kLength);
      const int along = static_cast<int>(i % kLength);
      fetch_or_zero(&lines[line][along], start + line * source.leading + along,
                    line < count && along < length);
    }
  }
};

struct ProductStage {
  OperandTile<TILE_M, Major::A_MAJOR> a;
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

/// Moves a warp's part, of which `rows` and `columns` exist, from `c` or to it.
template <bool kStores>
__device__ __forceinline__ void move_totals(Totals& totals, Matrix<Real> c, int rows, int columns) {
  struct alignas(2 * sizeof(Real)) Pair {
    Real first;
    Real second;
  };
  const auto for_each_pair = [&](auto visit) {
#pragma unroll
    for (int i = 0; i < kWarpM * kWarpN / 32; i += 2) {
      Real* const pair = &totals[i / 16][i / 4 % 4][i % 4];
      visit(pair[0], pair[1], i / 16 * 16 + i % 4 / 2 * 8 + lane_id() / 4,
            i / 4 % 4 * 8 + lane_id() % 4 * 2);
    }
  };
  if (c.column_stride == 1 && c.row_stride % 2 == 0 && columns >= kWarpN &&
      reinterpret_cast<u64>(c.data) % sizeof(Pair) == 0) {
    for_each_pair([&](Real& first, Real& second, int row, int column) {
      if (row >= rows) return;
      Pair& stored = *reinterpret_cast<Pair*>(c.data + row * c.row_stride + column);
      if constexpr (kStores) {
        stored = {first, second};
      } else {
        const Pair loaded = stored;
        first = loaded.first;
        second = loaded.second;
      }
    });
    return;
  }
  const auto move = [&](Real& total, int row, int column) {
    if (row >= rows || column >= columns) return;
    if constexpr (kStores) {
      c(row, column) = total;
    } else {
      total = c(row, column);
    }
  };
  for_each_pair([&](Real& first, Real& second, int row, int column) {
    move(first, row, column);
    move(second, row, column + 1);
  });
}

/// c is [m, n]. Part p has the k indices from p part_k on, and its c is p part_stride further on.
extern "C" __global__ void __launch_bounds__(kThreads, 1)
    qr_product(Real* c, i64 row_stride, i64 column_stride, i64 c_stride, i64 part_stride,
               const Real* a, i64 a_leading, i64 a_stride, const Real* b, i64 b_leading,
               i64 b_stride, int m, int n, int k, int part_k) {
  auto& stages = dynamic_shared_as<ProductStage[kStages]>();
  follow_previous_kernel();
  u32 rest = blockIdx.x;
  const auto take = [&](u32 count) {
    const u32 index = rest % count;
    rest /= count;
    return static_cast<int>(index);
  };
  const int tile_column = TILE_N * take(pieces(n, TILE_N));
  const int tile_row = TILE_M * take(pieces(m, TILE_M));
  const int part = take(pieces(k, part_k));
  const i64 matrix = rest;
  const int depth = min(part_k, k - part * part_k);
  const Source<Major::A_MAJOR> left(a + matrix * a_stride, a_leading, tile_row, m, part * part_k);
  const Source<Major::B_MAJOR> right(b + matrix * b_stride, b_leading, tile_column, n,
                                     part * part_k);
  const auto fetch = [&](int k_tile) {
    if (k_tile * kDepth < depth) {
      stages[k_tile % kStages].a.fetch(left, k_tile * kDepth, depth);
      stages[k_tile % kStages].b.fetch(right, k_tile * kDepth, depth);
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
      Matrix<Real>{c + matrix * c_stride + part * part_stride, row_stride, column_stride}.from(
          tile_row + row, tile_column + column);
  Totals totals = {};
  if constexpr (SUBTRACTS != 0) move_totals<false>(totals, own, rows, columns);
#pragma unroll 1
  for (int k_tile = 0; k_tile * kDepth < depth; ++k_tile) {
    wait_for_copies<kStages - 2>();
    __syncthreads();
    fetch(k_tile + kStages - 1);
    if (rows > 0 && columns > 0) add_k_tile(totals, stages[k_tile % kStages], row, column);
  }
  move_totals<true>(totals, own, rows, columns);
}

}  // namespace hone::qr_op
