// TriMul's contraction and those of its backward pass, on sm_90a: c = scale a b for each of a batch
// of planes, all of the type PLANE.
//
//   a  [batch, m, k], or [batch, k, m] if A_MAJOR is mn
//   b  [batch, n, k], or [batch, k, n] if B_MAJOR is mn
//   c  [batch, m, n]
//
// The grid is persistent, and takes the planes in order. A block owns a tile of 128 rows, and each
// consumer 64 of those. The columns are cut as evenly as can be into tiles of one to four panels of
// 64, so one binary fits every size. The CLUSTER blocks of a cluster have the same columns, and
// share the loads of b.
//
// Unlike cuBLAS, this starts while the previous kernel ends.
#include "common/mma/warpgroup.cuh"
#include "common/pipeline/epilogue.cuh"
#include "common/pipeline/queue.cuh"
#include "common/pipeline/roles.cuh"
#include "common/pipeline/scheduler.cuh"
#include "trimul/kernels/stream_layout.hpp"

namespace hone::trimul_op {

using Plane = PLANE;
using Block = Roles<kContractionConsumers>;
using Operand = BatchMember<>;
using PanelTile = SharedTile<Plane, kPanel>;

constexpr Major kMajorA = Major::A_MAJOR;
constexpr Major kMajorB = Major::B_MAJOR;
constexpr int kStages = ProductLayout{kContractionConsumers, kContractionColumns, 2}.stages();

/// In either major, neighbouring panels of b make up a wider tile.
struct Stage {
  PanelTile a[kContractionConsumers];
  PanelTile b[kContractionColumns / kPanel];
};

struct Shared {
  Stage stages[kStages];
  Epilogue<Plane>::Staging staging[kContractionConsumers];
  Ring<kStages, CLUSTER> ring;
};

using Stages = Queue<Stage, kStages, CLUSTER>;

struct OutputTile {
  int plane;
  int row;
  int column;
  int panels;
};

/// Calls visit(tile) for each of this block's.
template <class Visit>
__device__ __forceinline__ void for_each_tile(int batch, int m, int n, Visit visit) {
  constexpr int kGroup = 8;
  const u32 rows = pieces(m, CLUSTER * kContractionRows);
  const u32 columns = pieces(n, kContractionColumns);
  const u32 panels = pieces(n, kPanel);
  const u32 per_plane = rows * columns;
#pragma unroll 1
  for (u32 i = blockIdx.x / CLUSTER; i < batch * per_plane; i += gridDim.x / CLUSTER) {
    // Turning by the plane gives each block its share of the wider tiles.
    const GroupedTile tile((i + i / per_plane) % per_plane, rows, columns, kGroup);
    const u32 first = tile.column * panels / columns;
    visit(
        OutputTile{static_cast<int>(i / per_plane),
                   static_cast<int>((tile.row * CLUSTER + blockIdx.x % CLUSTER) * kContractionRows),
                   static_cast<int>(first * kPanel),
                   static_cast<int>((tile.column + 1) * panels / columns - first)});
  }
}

template <Major kMajor, int kCluster>
__device__ __forceinline__ void load_panel(PanelTile& panel, Operand matrix, int first, int k_index,
                                           Mbarrier& full) {
  if constexpr (kMajor == Major::k) {
    load_tile<kCluster>(panel, matrix, first, k_index, full);
  } else {
    load_tile<kCluster>(panel, matrix, k_index, first, full);
  }
}

__device__ __forceinline__ void load_operands(Stages& queue, OutputTile tile, const TensorMap& a,
                                              const TensorMap& b, int k) {
#pragma unroll 1
  for (int k_index = 0; k_index < k; k_index += kTileK) {
    const auto load = [&](Stage& stage, Mbarrier& full) {
#pragma unroll
      for (int i = 0; i < kContractionConsumers; ++i)
        load_panel<kMajorA, 1>(stage.a[i], {a, tile.plane}, tile.row + i * kPanel, k_index, full);
#pragma unroll
      for (int i = 0; i < kContractionColumns / kPanel; ++i) {
        if (i == tile.panels) break;
        load_panel<kMajorB, CLUSTER>(stage.b[i], {b, tile.plane}, tile.column + i * kPanel, k_index,
                                     full);
      }
    };
    queue.push(load, (kContractionConsumers + tile.panels) * kSlotBytes);
  }
}

struct Consumer {
  Stages& queue;
  Epilogue<Plane> epilogue;
  const TensorMap& c;
  int index;
  int k_tiles;
  float scale;

  template <int kColumns>
  __device__ __forceinline__ void multiply(OutputTile tile) {
    using Right = Either<kMajorB == Major::k, SharedTile<Plane, kColumns>,
                         SharedTile<Plane, kTileK, kColumns>>;
    Accumulator<kColumns> acc = {};
    // Loads set the pace, so each stage goes back at once. The other consumer fills the gap.
#pragma unroll 1
    for (int i = 0; i < k_tiles; ++i) {
      Stage& stage = queue.take();
      start_product<kMajorA, kMajorB>(acc, stage.a[index], Right::at(stage.b->bytes()));
      wait_for_products(acc);
      queue.release();
    }
    epilogue.store<kColumns>(BatchMember<>{c, tile.plane}, tile.row + index * kWarpgroupRows,
                             tile.column, [&](int octet, int i) { return scale * acc[octet][i]; });
  }

  /// For rows below the matrix, which leaves the tensor cores to the other consumer.
  __device__ __forceinline__ void skip() {
    for (int i = 0; i < k_tiles; ++i) {
      queue.take();
      __syncwarp();
      queue.release();
    }
  }
};

extern "C" __global__ void __launch_bounds__(Block::kThreads, 1)
    trimul_contraction(const __grid_constant__ TensorMap c, const __grid_constant__ TensorMap a,
                       const __grid_constant__ TensorMap b, int batch, int m, int n, int k,
                       float scale) {
  auto& shared = dynamic_shared_as<Shared>();
  Stages queue(shared.stages, shared.ring);
  prefetch_maps(c, a, b);
  shared.ring.init(1, Block::kConsumerWarps);
  wait_for_previous_kernel();
  let_next_kernel_start();

  const auto produce = [&](int /*producer*/) {
    for_each_tile(batch, m, n, [&](OutputTile tile) { load_operands(queue, tile, a, b, k); });
    queue.drain();
  };
  const auto consume = [&](int index) {
    Consumer consumer{
        queue, Epilogue<Plane>(shared.staging[index], index), c, index, pieces(k, kTileK), scale};
    for_each_tile(batch, m, n, [&](OutputTile tile) {
      switch (tile.row + index * kWarpgroupRows < m ? tile.panels : 0) {
        case 4: return consumer.multiply<4 * kPanel>(tile);
        case 3: return consumer.multiply<3 * kPanel>(tile);
        case 2: return consumer.multiply<2 * kPanel>(tile);
        case 1: return consumer.multiply<kPanel>(tile);
        default: return consumer.skip();
      }
    });
    consumer.epilogue.finish();
  };
  Block::run(produce, consume);
}

}  // namespace hone::trimul_op
