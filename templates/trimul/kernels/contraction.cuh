// TriMul's contraction and those of its backward pass, on sm_90a: c = scale a b for each of a batch
// of planes, all of the type PLANE.
//
//   a  [batch, m, k], or [batch, k, m] if A_MAJOR is mn
//   b  [batch, n, k], or [batch, k, n] if B_MAJOR is mn
//   c  [batch, m, n]
//
// The grid is persistent, and takes the planes in order. A block owns a tile of 64 CONSUMERS by
// TILE_N, and each consumer 64 rows of that. The CLUSTER blocks of a cluster have the same columns,
// and share the loads of b. Unlike cuBLAS, this starts while the previous kernel ends, and has L2
// give up a and b first, which leaves more of c there for the next kernel.
#include "common/mma/warpgroup.cuh"
#include "common/pipeline/epilogue.cuh"
#include "common/pipeline/queue.cuh"
#include "common/pipeline/roles.cuh"
#include "common/pipeline/scheduler.cuh"
#include "trimul/kernels/contraction_layout.hpp"

namespace hone::trimul_op {

using Plane = PLANE;
using Block = Roles<CONSUMERS>;
using Operand = BatchMember<Eviction::EVICTION>;

constexpr Major kMajorA = Major::A_MAJOR;
constexpr Major kMajorB = Major::B_MAJOR;
constexpr int kTileM = CONSUMERS * kWarpgroupRows;
constexpr int kStages = ProductLayout{CONSUMERS, TILE_N, 2}.stages();

struct Stage {
  SharedTile<Plane, kWarpgroupRows> a[CONSUMERS];
  Either<kMajorB == Major::k, SharedTile<Plane, TILE_N>, SharedTile<Plane, kTileK, TILE_N>> b;
};

struct Shared {
  Stage stages[kStages];
  Epilogue<Plane>::Staging staging[CONSUMERS];
  Ring<kStages, CLUSTER> ring;
};

using Stages = Queue<Stage, kStages, CLUSTER>;

/// Calls visit(plane, row, column) for each of this block's tiles.
template <class Visit>
__device__ __forceinline__ void for_each_tile(int batch, int m, int n, Visit visit) {
  constexpr int kGroup = 8;
  const u32 rows = pieces(m, CLUSTER * kTileM);
  const u32 columns = pieces(n, TILE_N);
  const u32 per_plane = rows * columns;
#pragma unroll 1
  for (u32 i = blockIdx.x / CLUSTER; i < batch * per_plane; i += gridDim.x / CLUSTER) {
    const GroupedTile tile(i % per_plane, rows, columns, kGroup);
    visit(static_cast<int>(i / per_plane),
          static_cast<int>((tile.row * CLUSTER + blockIdx.x % CLUSTER) * kTileM),
          static_cast<int>(tile.column * TILE_N));
  }
}

template <Major kMajor, int kCluster, class Tile>
__device__ __forceinline__ void load_operand(Tile& tile, Operand matrix, int first, int k_index,
                                             Mbarrier& full) {
  if constexpr (kMajor == Major::k) {
    load_tile<kCluster>(tile, matrix, first, k_index, full);
  } else {
    load_tile<kCluster>(tile, matrix, k_index, first, full);
  }
}

extern "C" __global__ void __launch_bounds__(Block::kThreads, 1)
    trimul_contraction(const __grid_constant__ TensorMap c, const __grid_constant__ TensorMap a,
                       const __grid_constant__ TensorMap b, int batch, int m, int n, int k,
                       float scale) {
  auto& shared = *reinterpret_cast<Shared*>(dynamic_shared());
  Stages queue(shared.stages, shared.ring);
  const int k_tiles = pieces(k, kTileK);
  shared.ring.init(1, Block::kConsumerWarps);
  wait_for_previous_kernel();
  let_next_kernel_start();

  const auto produce = [&](int /*producer*/) {
    for_each_tile(batch, m, n, [&](int plane, int row, int column) {
#pragma unroll 1
      for (int k_index = 0; k_index < k; k_index += kTileK) {
        queue.push([&](Stage& stage, Mbarrier& full) {
#pragma unroll
          for (int i = 0; i < CONSUMERS; ++i)
            load_operand<kMajorA, 1>(stage.a[i], {a, plane}, row + i * kWarpgroupRows, k_index, full);
          load_operand<kMajorB, CLUSTER>(stage.b, {b, plane}, column, k_index, full);
        });
      }
    });
    queue.drain();
  };
  const auto consume = [&](int consumer) {
    Epilogue<Plane> epilogue(shared.staging[consumer], consumer);
    for_each_tile(batch, m, n, [&](int plane, int row, int column) {
      Accumulator<TILE_N> acc = {};
      multiply_stages(acc, queue, k_tiles, [&](Stage& stage) {
        start_product<kMajorA, kMajorB>(acc, stage.a[consumer], stage.b);
      });
      epilogue.store<TILE_N>(BatchMember<>{c, plane}, row + consumer * kWarpgroupRows, column,
                             [&](int octet, int i) { return scale * acc[octet][i]; });
    });
    epilogue.finish();
  };
  Block::run(produce, consume);
}

}  // namespace hone::trimul_op
