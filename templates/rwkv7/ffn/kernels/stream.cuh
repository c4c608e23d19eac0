// A projection of a few dozen rows that streams all the weights through wgmma.
//
// A block takes BLOCK_ROWS rows and COLUMNS columns, and k-tiles in turn with the other
// splits. TMA brings each k-tile's weights and inputs to a ring of STAGES stages. A warpgroup
// multiplies each 64 columns, while CONVERTERS further threads make the next k-tile's parts.
//
// Constants: as in stream_product.cuh; CLUSTER, as in SplitK; COLUMNS, STAGES and CONVERTERS.
#include "common/pipeline/ring.cuh"
#include "common/pipeline/split_k.cuh"
#include "rwkv7/ffn/kernels/stream_product.cuh"

namespace hone::rwkv7_op {

constexpr int kWarpgroups = COLUMNS / kWarpgroupRows;
constexpr int kMultipliers = kWarpgroups * kWarpgroupThreads;
constexpr int kThreads = kMultipliers + CONVERTERS;
constexpr StreamLayout kLayout{BLOCK_ROWS, COLUMNS,       STAGES,
                               CLUSTER,    sizeof(Input), part_tiles(kHasTwoParts, kIsF16)};

using Reduction = SplitK<Output, BLOCK_ROWS, COLUMNS, CLUSTER>;

/// Converters and multipliers go in step, so two barriers between them free all the stages.
struct Barriers {
  StageBarriers<STAGES> full;
  Mbarrier parts_are_made;
  Mbarrier stage_is_taken;
};

/// A block's k-tiles, numbered by its own iterations.
class Stages {
 public:
  /// The whole block calls this, and is synchronised by it.
  __device__ __forceinline__ Stages(const Reduction& reduction, const TensorMap& inputs,
                                    const TensorMap& weights, int k, int splits)
      : reduction_(reduction),
        inputs_(inputs),
        weights_(weights),
        splits_(splits),
        iterations_(pieces(pieces(k, kTileK) - reduction.split, splits)) {
    if (thread_id() == 0) {
      for (int stage = 0; stage < STAGES; ++stage) barriers().full[stage].init(1);
      barriers().parts_are_made.init(CONVERTERS / 32);
      barriers().stage_is_taken.init(kMultipliers / 32);
      fence_shared_for_async();
    }
    __syncthreads();
  }

  __device__ __forceinline__ int iterations() const { return iterations_; }
  __device__ __forceinline__ int first_k(int iteration) const {
    return (iteration * splits_ + reduction_.split) * kTileK;
  }

  /// One warp calls this, once that iteration's stage is free.
  __device__ __forceinline__ void load(int iteration) const {
    if (iteration >= iterations_ || !elect_one()) return;
    const int k_index = first_k(iteration);
    // This is barriers().full[iteration]. Spelt so, its address is not held since the wait.
    auto* const first_barrier = reinterpret_cast<Mbarrier*>(dynamic_shared() + kLayout.barriers());
    Mbarrier& full = first_barrier[static_cast<u32>(iteration) % STAGES];
    full.arrive_expecting(kLayout.stage_bytes());
#pragma unroll
    for (int warpgroup = 0; warpgroup < kWarpgroups; ++warpgroup) {
      const int column = reduction_.first_column + warpgroup * kWarpgroupRows;
      tensor_load<Eviction::first>(&tile(iteration, warpgroup), weights_,
                                   TRANSPOSED != 0 ? k_index : column,
                                   TRANSPOSED != 0 ? column : k_index, 0, full);
    }
    tensor_load(inputs(iteration), inputs_, k_index, reduction_.first_row, 0, full);
  }

  __device__ __forceinline__ static WeightTile& tile(u32 iteration, int warpgroup) {
    return WeightTile::at(dynamic_shared() + iteration % STAGES * kLayout.stage_bytes() +
                          warpgroup * kStreamTileBytes);
  }
  __device__ __forceinline__ static Input* inputs(u32 iteration) {
    return reinterpret_cast<Input*>(&tile(iteration, kWarpgroups));
  }
  __device__ __forceinline__ static PartTiles parts(int iteration) {
    return {dynamic_shared() + kLayout.parts(iteration % 2)};
  }
  __device__ __forceinline__ static Barriers& barriers() {
    return *reinterpret_cast<Barriers*>(dynamic_shared() + kLayout.barriers());
  }

 private:
  const Reduction& reduction_;
  const TensorMap& inputs_;
  const TensorMap& weights_;
  int splits_;
  int iterations_;
};

/// Asks for a k-tile's weights in L2, which unlike a copy is safe while the previous kernel runs.
__device__ __forceinline__ void prefetch_k_tile(const Half* weights, int first_column, int first_k,
                                                int width, int k) {
  constexpr int kFetched = COLUMNS * kTileK / kMultipliers;
  constexpr int kFetchesInARow = (TRANSPOSED != 0 ? kTileK : COLUMNS) / kFetched;
  const int down = thread_id() / kFetchesInARow;
  const int along = thread_id() % kFetchesInARow * kFetched;
  const i64 column = first_column + (TRANSPOSED != 0 ? down : along);
  const i64 k_index = first_k + (TRANSPOSED != 0 ? along : down);
  if (column < width && k_index < k)
    prefetch(weights + (TRANSPOSED != 0 ? column * k + k_index : k_index * width + column));
}

/// A warp is done with what it read or wrote, and TMA or wgmma may have it.
__device__ __forceinline__ void hand_over(Mbarrier& barrier) {
  __syncwarp();
  if (lane_id() == 0) barrier.arrive();
}

__device__ __forceinline__ void convert(const Stages& stages, bool is_loader) {
  constexpr int kRuns = BLOCK_ROWS * kTileK / kRun;
  constexpr int kOwnRuns = pieces(kRuns, CONVERTERS);
  const u32 first = thread_id() - kMultipliers;
  for (int iteration = 0; iteration < STAGES && is_loader; ++iteration) stages.load(iteration);
#pragma unroll 1
  for (int iteration = 0; iteration < stages.iterations(); ++iteration) {
    Stages::barriers().full.wait(iteration);
    if (kRuns >= CONVERTERS || first < kRuns) {
      Run runs[kOwnRuns];
#pragma unroll
      for (int i = 0; i < kOwnRuns; ++i)
        runs[i] = Run::load(Stages::inputs(iteration) + (first + i * CONVERTERS) * kRun);
#pragma unroll
      for (int i = 0; i < kOwnRuns; ++i) {
        const u32 at = (first + i * CONVERTERS) * kRun;
        Stages::parts(iteration).put(static_cast<int>(at / kTileK), static_cast<int>(at % kTileK),
                                     runs[i]);
      }
    }
    fence_shared_for_async();
    hand_over(Stages::barriers().parts_are_made);
    Stages::barriers().stage_is_taken.wait(iteration);
    if (is_loader) stages.load(iteration + STAGES);
  }
}

__device__ __forceinline__ void multiply(StreamProduct& product, int iterations, int warp) {
#pragma unroll 1
  for (int iteration = 0; iteration < iterations; ++iteration) {
    Stages::barriers().full.wait(iteration);
    product.load_weights(Stages::tile(iteration, warp / 4), warp);
    fence_shared_for_async();
    Stages::barriers().parts_are_made.wait(iteration);
    // The last iteration's parts are given back with this iteration's stage.
    product.wait();
    hand_over(Stages::barriers().stage_is_taken);
    product.start(Stages::parts(iteration));
  }
  product.wait();
}

__device__ __forceinline__ Coordinate locate(u32 pair) {
  return {static_cast<int>(pair / (COLUMNS / 2)), static_cast<int>(pair % (COLUMNS / 2) * 2)};
}

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    rwkv7_stream(Output* out, float* partial, const __grid_constant__ TensorMap input_map,
                 const __grid_constant__ TensorMap weight_map, const Half* weights, int rows,
                 int width, int k, int splits, int prefetched_k_tiles) {
  let_next_kernel_start();
  const Reduction reduction(out, partial, rows, width, splits);
  const Stages stages(reduction, input_map, weight_map, k, splits);
  const int warp = warp_id();
  const bool multiplies = warp < kMultipliers / 32;
  for (int iteration = 0; multiplies && iteration < min(prefetched_k_tiles, stages.iterations());
       ++iteration)
    prefetch_k_tile(weights, reduction.first_column, stages.first_k(iteration), width, k);
  wait_for_previous_kernel();

  StreamProduct product;
  if (multiplies) {
    multiply(product, stages.iterations(), warp);
  } else {
    convert(stages, warp == kMultipliers / 32);
  }
  // The inbox reuses the ring's memory.
  Reduction::open();
  if (multiplies) {
    product.finish([&](int row, int column, float2 values) {
      reduction.put((row * COLUMNS + kWarpRows * warp + column) / 2, values, locate);
    });
  }
  reduction.finish(locate);
}

}  // namespace hone::rwkv7_op
