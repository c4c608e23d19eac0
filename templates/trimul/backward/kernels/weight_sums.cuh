// Sums over the pairs for the gradients of weights: a product of planes with planes, by split-K.
//
//   planes  [1, channels, pairs] bf16
//   sums    [splits, rows, COLUMNS]: of `rows` channels from `first_row`, times COLUMNS channels
//   from
//           `first_column`, each over a share of the pairs
//
// A block owns 64 CONSUMERS rows of one split. The splits take runs of RUN k-tiles in turn, so the
// whole grid reads neighbouring pairs, and blocks that read the same columns meet in L2. Nothing is
// added by atomics, so the bits are the same on every run.
#include "common/mma/warpgroup.cuh"
#include "common/pipeline/queue.cuh"
#include "common/pipeline/roles.cuh"
#include "common/tile/copy.cuh"
#include "trimul/backward/kernels/layout.hpp"

namespace hone::trimul_op {

using Block = Roles<CONSUMERS>;

constexpr int kTileRows = CONSUMERS * kWarpgroupRows;
constexpr int kStages = ProductLayout{CONSUMERS, COLUMNS, 0}.stages();

struct Stage {
  SharedTile<bf16, kTileRows> left;
  SharedTile<bf16, COLUMNS> right;
};

struct Shared {
  Stage stages[kStages];
  Ring<kStages> ring;
};

/// There are no more splits than runs, and RUN divides the k-tiles.
extern "C" __global__ void __launch_bounds__(Block::kThreads, 1)
    trimul_weight_sums(float* sums, const __grid_constant__ TensorMap planes, int first_row,
                       int rows, int first_column, int k_tiles) {
  auto& shared = *reinterpret_cast<Shared*>(dynamic_shared());
  Queue queue(shared.stages, shared.ring);
  const int row_tiles = rows / kTileRows;
  const int splits = static_cast<int>(gridDim.x) / row_tiles;
  const int split = static_cast<int>(blockIdx.x) / row_tiles;
  const int row = static_cast<int>(blockIdx.x) % row_tiles * kTileRows;
  const int count = pieces(k_tiles / RUN - split, splits) * RUN;
  shared.ring.init(1, Block::kConsumerWarps);
  wait_for_previous_kernel();
  let_next_kernel_start();

  const auto produce = [&](int /*producer*/) {
#pragma unroll 1
    for (int i = 0; i < count; ++i) {
      // From the last pairs, which the previous kernel has left in L2.
      const int pair = (k_tiles - 1 - ((i / RUN * splits + split) * RUN + i % RUN)) * kTileK;
      queue.push([&](Stage& stage, Mbarrier& full) {
#pragma unroll
        for (int panel = 0; panel < CONSUMERS; ++panel) {
          tensor_load<Eviction::first>(&stage.left.rows<kPanel>(panel), planes, pair,
                                       first_row + row + panel * kPanel, 0, full);
        }
#pragma unroll
        for (int panel = 0; panel < COLUMNS / kPanel; ++panel) {
          tensor_load(&stage.right.rows<kPanel>(panel), planes, pair, first_column + panel * kPanel,
                      0, full);
        }
      });
    }
  };
  const auto consume = [&](int consumer) {
    Accumulator<COLUMNS> acc = {};
    multiply_stages(acc, queue, count, [&](Stage& stage) {
      start_product(acc, stage.left.rows<kWarpgroupRows>(consumer), stage.right);
    });
    const int own_row = split * rows + row + warp_id() * kWarpRows + lane_id() / 4;
    auto* own = reinterpret_cast<float2*>(sums + i64{own_row} * COLUMNS) + lane_id() % 4;
#pragma unroll
    for (int octet = 0; octet < COLUMNS / 8; ++octet) {
      own[4 * octet] = {acc[octet][0], acc[octet][1]};
      own[4 * octet + 4 * COLUMNS] = {acc[octet][2], acc[octet][3]};
    }
  };
  Block::run(produce, consume);
}

}  // namespace hone::trimul_op
