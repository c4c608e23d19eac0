// Several segments of one of the model's products as one grouped GEMM, by wgmma (sm_90a).
//
// The grid is persistent. A block takes tiles of 64 CONSUMERS rows by TILE_N columns, and its
// producer loads their k-tiles by TMA into a ring of STAGES stages. The CLUSTER blocks of a cluster
// have the same columns, and share the loads of the weights. Those start while the previous kernel
// is still running.
//
// Constants: TYPE; PRODUCT; CHANNELS, FFN and the four RANK_*; GROUPS, how many of the product's
// groups it takes; SQUARES, if it makes those; and those above.
#include "common/kernels.cuh"
#include "rwkv7/model/kernels/squares.cuh"

namespace hone::rwkv7_op {

constexpr Product kProduct = Product::PRODUCT;
constexpr int kTileM = CONSUMERS * kWarpgroupRows;

using Block = Roles<CONSUMERS>;

struct Stage {
  SharedTile<TYPE, kTileM, kTileK> in;
  SharedTile<TYPE, TILE_N, kTileK> weights;
};

struct Shared {
  Stage stages[STAGES];
  Epilogue<TYPE>::Staging staging[CONSUMERS];
  Ring<STAGES, CLUSTER> ring;
};
static_assert(sizeof(Shared) <= grouped_shared_bytes(CONSUMERS, TILE_N, STAGES));

using Stages = Queue<Stage, STAGES, CLUSTER>;

/// Each is a batch of a group's members.
struct Maps {
  const TensorMap* out;
  const TensorMap* in;
  const TensorMap* weights;
};

struct Tile {
  Maps maps;
  int member;
  int row;
  int column;
  int k_tiles;
  Function function;
};

/// Calls visit(tile) for each of this block's.
template <class Visit>
__device__ __forceinline__ void for_each_tile(const Maps (&maps)[kMostGroups], int rows,
                                              Visit visit) {
  constexpr LayerLayout kLayout{CHANNELS, FFN, {RANK_W, RANK_A, RANK_G, RANK_V}};
  constexpr int kRowsTogether = 8;
  const auto clusters = static_cast<int>(gridDim.x / CLUSTER);
  const int down = pieces(rows, CLUSTER * kTileM);
#pragma unroll 1
  for (int number = static_cast<int>(blockIdx.x / CLUSTER);; number += clusters) {
    Tile tile = {};
    int across = 0;
    int own = 0;
    int rest = number;
#pragma unroll
    for (int index = 0; index < GROUPS; ++index) {
      const SegmentGroup group = kLayout.group(kProduct, index);
      if (rest >= 0) {
        tile = {maps[index], 0, 0, 0, pieces(group.first.k, kTileK), group.first.function};
        across = pieces(group.first.n, TILE_N);
        own = rest;
      }
      rest -= group.members * pieces(group.first.n, TILE_N) * down;
    }
    if (rest >= 0) return;
    const GroupedTile place(own % (down * across), down, across, kRowsTogether / CLUSTER);
    tile.member = own / (down * across);
    tile.row = static_cast<int>(place.row * CLUSTER + blockIdx.x % CLUSTER) * kTileM;
    tile.column = static_cast<int>(place.column) * TILE_N;
    visit(tile);
  }
}

__device__ __forceinline__ void produce(Shared& shared, const Maps (&maps)[kMostGroups], int rows) {
  Stages queue(shared.stages, shared.ring);
  bool has_waited = false;
  for_each_tile(maps, rows, [&](const Tile& tile) {
    const auto load_in = [&](Stage& stage, int i, Mbarrier& full) {
      load_tile(stage.in, BatchMember<>{*tile.maps.in, tile.member}, tile.row, i * kTileK, full);
    };
    const auto load_weights = [&](Stage& stage, int i, Mbarrier& full) {
      load_tile<CLUSTER>(stage.weights, BatchMember<>{*tile.maps.weights, tile.member}, tile.column,
                         i * kTileK, full);
    };
    const int early = has_waited ? 0 : min(STAGES, tile.k_tiles);
#pragma unroll 1
    for (int i = 0; i < early; ++i)
      queue.push([&](Stage& stage, Mbarrier& full) { load_weights(stage, i, full); });
    if (!has_waited) wait_for_previous_kernel();
    has_waited = true;
#pragma unroll 1
    for (int i = 0; i < early; ++i) load_in(shared.stages[i], i, shared.ring.full({i, 0}));
#pragma unroll 1
    for (int i = early; i < tile.k_tiles; ++i) {
      queue.push([&](Stage& stage, Mbarrier& full) {
        load_in(stage, i, full);
        load_weights(stage, i, full);
      });
    }
  });
  queue.drain();
}

__device__ __forceinline__ void consume(Shared& shared, const Maps (&maps)[kMostGroups], int rows,
                                        const int* exponents, const Squares& squares,
                                        int consumer) {
  Stages queue(shared.stages, shared.ring);
  Epilogue<TYPE> epilogue(shared.staging[consumer], consumer);
  for_each_tile(maps, rows, [&](const Tile& tile) {
    BranchActivation activation(tile.function, exponents);
    Accumulator<TILE_N> acc = {};
    multiply_stages(acc, queue, tile.k_tiles, [&](Stage& stage) {
      start_product(acc, stage.in.rows<kWarpgroupRows>(consumer), stage.weights);
    });
    if (kProduct == Product::inputs && tile.function != Function::identity) {
      activation.settle();
      activation.apply_to(acc);
    }
    if constexpr (SQUARES != 0)
      squares.square(acc, tile.row + thread_id() / 32 * kWarpRows, tile.column);
    epilogue.store<TILE_N>(BatchMember<>{*tile.maps.out, tile.member},
                           tile.row + consumer * kWarpgroupRows, tile.column,
                           [&](int octet, int i) { return acc[octet][i]; });
  });
  epilogue.finish();
}

// A tensor map must be a parameter of its own.
#define HONE_MAPS(n)                                                                 \
  const __grid_constant__ TensorMap out##n, const __grid_constant__ TensorMap in##n, \
      const __grid_constant__ TensorMap weights##n

extern "C" __global__ void __launch_bounds__(Block::kThreads, 1)
    rwkv7_grouped(HONE_MAPS(0), HONE_MAPS(1), HONE_MAPS(2), HONE_MAPS(3), HONE_MAPS(4),
                  const int* exponents, int rows, TYPE* large, int* marks) {
  const Maps maps[kMostGroups] = {{&out0, &in0, &weights0},
                                  {&out1, &in1, &weights1},
                                  {&out2, &in2, &weights2},
                                  {&out3, &in3, &weights3},
                                  {&out4, &in4, &weights4}};
  auto& shared = *reinterpret_cast<Shared*>(dynamic_shared());
  let_next_kernel_start();
#pragma unroll
  for (int index = 0; index < GROUPS; ++index) prefetch_maps(*maps[index].in, *maps[index].out);
  shared.ring.init(1, Block::kConsumerWarps);
  Block::run([&](int /*producer*/) { produce(shared, maps, rows); },
             [&](int consumer) {
               consume(shared, maps, rows, exponents, {exponents, large, marks, FFN}, consumer);
             });
}

#undef HONE_MAPS

}  // namespace hone::rwkv7_op
