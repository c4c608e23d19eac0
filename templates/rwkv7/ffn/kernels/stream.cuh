// A projection of a few dozen rows that streams all the weights through wgmma.
//
// A block takes BLOCK_ROWS rows and COLUMNS columns, and slabs of the depth in turn with the other
// splits. TMA brings each slab's weights and inputs to a ring of STAGES stages. A group
// of warps multiplies each 64 columns, while CONVERTERS further threads make the next slab's parts.
//
// Constants: as in split_k.cuh and stream_product.cuh, and COLUMNS, STAGES and CONVERTERS.
#include "common/primitives.cuh"
#include "rwkv7/ffn/kernels/split_k.cuh"
#include "rwkv7/ffn/kernels/stream_product.cuh"

namespace hone::rwkv7_op {

constexpr int kGroups = COLUMNS / kWarpgroupRows;
constexpr int kMultipliers = kGroups * kWarpgroupThreads;
constexpr int kThreads = kMultipliers + CONVERTERS;
constexpr StreamLayout kLayout{BLOCK_ROWS, COLUMNS,       STAGES,
                               CLUSTER,    sizeof(Input), part_slabs(kHasTwoParts, kIsF16)};

using Sum = SplitSum<BLOCK_ROWS, COLUMNS>;

/// A block's slabs, numbered by its own turns.
class Ring {
 public:
  /// The whole block calls this, and is synchronised by it.
  __device__ __forceinline__ Ring(const Sum& sum, const TensorMap& inputs, const TensorMap& weights,
                                  int depth, int splits)
      : sum_(sum),
        inputs_(inputs),
        weights_(weights),
        splits_(splits),
        turns_(pieces(pieces(depth, kSlabDepth) - sum.split, splits)) {
    if (thread_id() == 0) {
      for (int stage = 0; stage < STAGES; ++stage) is_full(stage).init(1);
      parts_are_made().init(CONVERTERS / 32);
      stage_is_taken().init(kMultipliers / 32);
      fence_shared_for_async();
    }
    __syncthreads();
  }

  __device__ __forceinline__ int turns() const { return turns_; }
  __device__ __forceinline__ int first_place(int turn) const {
    return (turn * splits_ + sum_.split) * kSlabDepth;
  }

  /// One warp calls this, once that turn's stage is free.
  __device__ __forceinline__ void load(int turn) const {
    if (turn >= turns_ || !elect_one()) return;
    const int place = first_place(turn);
    is_full(turn).arrive_expecting(kLayout.stage_bytes());
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const int column = sum_.first_column + group * kWarpgroupRows;
      tensor_load_once(tile(turn, group), weights_, TRANSPOSED != 0 ? place : column,
                       TRANSPOSED != 0 ? column : place, 0, is_full(turn));
    }
    tensor_load(inputs(turn), inputs_, place, sum_.first_row, 0, is_full(turn));
  }

  __device__ __forceinline__ static void wait(int turn) { is_full(turn).wait(turn / STAGES); }

  __device__ __forceinline__ static u8* tile(u32 turn, int group) {
    return dynamic_shared() + turn % STAGES * kLayout.stage_bytes() + group * kStreamTileBytes;
  }
  __device__ __forceinline__ static Input* inputs(u32 turn) {
    return reinterpret_cast<Input*>(tile(turn, kGroups));
  }
  __device__ __forceinline__ static PartSlabs parts(int turn) {
    return {dynamic_shared() + kLayout.parts(turn % 2)};
  }

  /// These two end in turn, so each needs only one phase at a time.
  __device__ __forceinline__ static Mbarrier& parts_are_made() { return barrier(STAGES); }
  __device__ __forceinline__ static Mbarrier& stage_is_taken() { return barrier(STAGES + 1); }

 private:
  __device__ __forceinline__ static Mbarrier& barrier(u32 index) {
    return reinterpret_cast<Mbarrier*>(dynamic_shared() + kLayout.barriers())[index];
  }
  __device__ __forceinline__ static Mbarrier& is_full(u32 turn) { return barrier(turn % STAGES); }

  const Sum& sum_;
  const TensorMap& inputs_;
  const TensorMap& weights_;
  int splits_;
  int turns_;
};

/// Asks for a slab's weights in L2, which unlike a copy is safe while the previous kernel runs.
__device__ __forceinline__ void guess_slab(const Half* weights, int first_column, int first_place,
                                           int width, int depth) {
  constexpr int kFetched = COLUMNS * kSlabDepth / kMultipliers;
  constexpr int kFetchesInARow = (TRANSPOSED != 0 ? kSlabDepth : COLUMNS) / kFetched;
  const int down = thread_id() / kFetchesInARow;
  const int along = thread_id() % kFetchesInARow * kFetched;
  const i64 column = first_column + (TRANSPOSED != 0 ? down : along);
  const i64 place = first_place + (TRANSPOSED != 0 ? along : down);
  if (column < width && place < depth)
    prefetch(weights + (TRANSPOSED != 0 ? column * depth + place : place * width + column));
}

/// A warp is done with what it read or wrote, and TMA or wgmma may have it.
__device__ __forceinline__ void hand_over(Mbarrier& barrier) {
  __syncwarp();
  if (lane_id() == 0) barrier.arrive();
}

__device__ __forceinline__ void convert(const Ring& ring, bool is_loader) {
  constexpr int kRuns = BLOCK_ROWS * kSlabDepth / kRun;
  constexpr int kOwnRuns = pieces(kRuns, CONVERTERS);
  const u32 first = thread_id() - kMultipliers;
  for (int turn = 0; turn < STAGES && is_loader; ++turn) ring.load(turn);
#pragma unroll 1
  for (int turn = 0; turn < ring.turns(); ++turn) {
    Ring::wait(turn);
    if (kRuns >= CONVERTERS || first < kRuns) {
      Run runs[kOwnRuns];
#pragma unroll
      for (int i = 0; i < kOwnRuns; ++i)
        runs[i] = Run::load(Ring::inputs(turn) + (first + i * CONVERTERS) * kRun);
#pragma unroll
      for (int i = 0; i < kOwnRuns; ++i) {
        const u32 at = (first + i * CONVERTERS) * kRun;
        Ring::parts(turn).put(static_cast<int>(at / kSlabDepth), static_cast<int>(at % kSlabDepth),
                              runs[i]);
      }
    }
    fence_shared_for_async();
    hand_over(Ring::parts_are_made());
    Ring::stage_is_taken().wait(turn);
    if (is_loader) ring.load(turn + STAGES);
  }
}

__device__ __forceinline__ void multiply(StreamProduct& product, int turns, int warp) {
#pragma unroll 1
  for (int turn = 0; turn < turns; ++turn) {
    Ring::wait(turn);
    product.load_weights(Ring::tile(turn, warp / 4), warp);
    fence_shared_for_async();
    Ring::parts_are_made().wait(turn);
    // The last turn's parts are given back with this turn's stage.
    product.wait();
    hand_over(Ring::stage_is_taken());
    product.start(Ring::parts(turn));
  }
  product.wait();
}

__device__ __forceinline__ Place place_of(u32 pair) {
  return {static_cast<int>(pair / (COLUMNS / 2)), static_cast<int>(pair % (COLUMNS / 2) * 2)};
}

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    rwkv7_stream(Output* out, float* partial, const __grid_constant__ TensorMap input_map,
                 const __grid_constant__ TensorMap weight_map, const Half* weights, int rows,
                 int width, int depth, int splits, int guessed_turns) {
  let_next_kernel_start();
  const Sum sum(out, partial, rows, width, splits);
  const Ring ring(sum, input_map, weight_map, depth, splits);
  const int warp = warp_id();
  const bool multiplies = warp < kMultipliers / 32;
  for (int turn = 0; multiplies && turn < min(guessed_turns, ring.turns()); ++turn)
    guess_slab(weights, sum.first_column, ring.first_place(turn), width, depth);
  wait_for_previous_kernel();

  StreamProduct product;
  if (multiplies) {
    multiply(product, ring.turns(), warp);
  } else {
    convert(ring, warp == kMultipliers / 32);
  }
  // The inbox takes the ring's place.
  Sum::open();
  if (multiplies) {
    product.finish([&](int row, int column, float2 sums) {
      sum.put((row * COLUMNS + kWarpRows * warp + column) / 2, sums, place_of);
    });
  }
  sum.finish(place_of);
}

}  // namespace hone::rwkv7_op
