// y = activation(LayerNorm(x) Wu') Wd', whose hidden values never leave the registers. It is the
// transition, and with the activation `gate` it is the back of triangle attention.
//
//   planes  for `gate`: as in front.cuh, with the attention's output in the place of q. In the
//   place of
//           two parts it is fp32
//   mask    for the transition: a factor for each pair's result, or null
//
// The kernel is persistent. A consumer holds 64 normalised pairs and COLUMNS channels of their y,
// and goes through the hidden channels a CHUNK at a time. One chunk's down projection and the next
// one's up projection are multiplied together, while other consumers work out their activations.
//
// Constants: as in weight_feed.cuh; MASK, the mask's type; RESIDUAL; PARKS, whether some of the
// normalised pairs' registers are freed by holding their values in shared memory: the last slice,
// or with two parts all of the low one.
#include "pair/kernels/weight_feed.cuh"

namespace hone::pair_op {

struct Stage {
  DownTile down;
  UpTile up;
};

constexpr int kLoads = kWeights.mlp_loads();
constexpr int kChunkSlices = CHUNK / kQuadChannels;
constexpr int kSteps = kPaddedDim / kStepK;
constexpr int kParkedChannels = kWeights.parked_channels();
constexpr int kHeldSteps = kSteps - PARKS * kParkedChannels / kStepK;  ///< Of the last part.
constexpr bool kGates = kActivation == Activation::gate;

using Weights = WeightFeed<Stage, kLoads>;
using Parked = OperandTile<Half, kWarpgroupRows, kParkedChannels>;
using Hidden = RegisterTile<Half, CHUNK / kStepK, PARTS>;
using Attended = Slice<Either<PARTS == 1, Half, float>>;

static_assert(kUsesWgmma || PARKS == 0);

/// It keeps its relative accuracy however nearly the gate is shut.
__device__ __forceinline__ float sigmoid(float x) {
  return fast_reciprocal(1 + fast_exp2(-1.44269504F * x));
}

/// A tile of pairs on its way through the hidden channels.
struct Tile {
  const PairRange& range;
  const Attended* planes;
  const float* table;
  Parked& parked;
  Pair pairs[2];
  Normed z;

  __device__ __forceinline__ void park(int consumer) const {
    sync_warpgroup(consumer);
#pragma unroll
    for (int step = 0; step < kSteps - kHeldSteps; ++step) {
      store_matrices(const_cast<u8*>(parked.block<false>(thread_id() / 32 % 4, step)),
                     z.fragments[PARTS - 1][kHeldSteps + step]);
    }
    fence_shared_for_async();
    sync_warpgroup(consumer);
  }

  /// As multiply() does.
  __device__ __forceinline__ void multiply_up(Accumulator<kUpRows>& up, const UpTile& tile,
                                              int part) const {
#pragma unroll
    for (int i = 0; i < PARTS * kSteps; ++i) {
      const int step = i % kSteps;
      if (i / kSteps + part >= PARTS) continue;
      if (part == 0 && i == 0) {
        multiply_step<BIASED != 0, Major::k>(up, z.fragments[0][0], tile, 0);
      } else if (i / kSteps + 1 < PARTS || step < kHeldSteps) {
        multiply_step<true, Major::k>(up, z.fragments[i / kSteps][step], tile, step);
      } else if constexpr (PARKS != 0) {
        wgmma(up, parked.describe<Major::k>(step - kHeldSteps), tile.describe<Major::k>(step));
      }
    }
  }

  /// Makes one chunk's hidden values. Any other product that is due starts in with(stage, part).
  template <class With, class... Others>
  __device__ __forceinline__ void make_hidden(Hidden& hidden, Weights& weights, int pass, int chunk,
                                              With with, Others&... others) const {
    Attended attended[kChunkSlices][2] = {};
#pragma unroll
    for (int i = 0; i < 2 * kChunkSlices && kGates; ++i) {
      const int slice = chunk * kChunkSlices + i / 2;
      if (HIDDEN % CHUNK != 0 && !is_within<HIDDEN>(slice)) continue;
      attended[i / 2][i % 2] = planes[range.in_planes(pairs[i % 2], channel_of(slice))];
    }
    Accumulator<kUpRows> up;
    if constexpr (BIASED != 0) start_at(up, table + kUpBias + chunk * kUpRows);
    const auto start = [&](const Stage& stage, int part) {
      with(stage, part);
      multiply_up(up, stage.up, part);
    };
    weights.run(pass * (kChunks + 1) + chunk, start, up, others...);
#pragma unroll
    for (int j = 0; j < 2 * kChunkSlices; ++j) {
      const int slice = j / 2;
      const int half = j % 2;
      put_slice(hidden, slice, half, [&](int i) {
        const float value = element(up, slice, half, i);
        if constexpr (kActivation == Activation::swiglu) {
          return value * sigmoid(value) * element(up, kChunkSlices + slice, half, i);
        } else if constexpr (kGates) {
          return sigmoid(value) * attended[slice][half](i);
        } else {
          return __uint_as_float(rectify<float>(__float_as_uint(value)));
        }
      });
    }
  }

  __device__ __forceinline__ void project(Accumulator<COLUMNS>& y, Weights& weights,
                                          int pass) const {
    Hidden hidden;
    make_hidden(hidden, weights, pass, 0, [](const Stage&, int) {});
    start_at(y, table + kDownBias + pass * COLUMNS);
    const auto add_down = [&](const Stage& stage, int part) {
      multiply<true>(y, hidden, stage.down, part);
    };
#pragma unroll 1
    for (int chunk = 1; chunk < kChunks; ++chunk)
      make_hidden(hidden, weights, pass, chunk, add_down, y);
    weights.run(pass * (kChunks + 1) + kChunks, add_down, y);
  }
};

__device__ __forceinline__ void store_pass(TYPE* y, Accumulator<COLUMNS>& acc, int pass,
                                           const Pair (&pairs)[2], const TYPE* x,
                                           const MASK* mask) {
  constexpr int kPassSlices = COLUMNS / kQuadChannels;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const Pair& pair = pairs[half];
    if (!pair.is_real) continue;
    const float factor = !kGates && mask != nullptr ? to_float(mask[pair.index]) : 1;
    // All before the first store, which the compiler must assume to change x.
    Slice<TYPE> added[kPassSlices];
#pragma unroll
    for (int slice = 0; slice < RESIDUAL * kPassSlices; ++slice)
      added[slice] = load_slice(x, pair, pass * kPassSlices + slice);
#pragma unroll
    for (int slice = 0; slice < kPassSlices; ++slice) {
      if (DIM != kPaddedDim && !is_within<DIM>(pass * kPassSlices + slice)) continue;
      Slice<TYPE>::of([&](int i) {
        const float update = factor * element(acc, slice, half, i);
        return RESIDUAL != 0 ? added[slice](i) + update : update;
      }).store(y + i64{pair.index} * DIM + channel_of(pass * kPassSlices + slice));
    }
  }
}

__device__ __forceinline__ void prefetch_tile(const TYPE* x, const Attended* planes,
                                              const PairRange& range, int tile) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const Pair pair = range.at(tile, half);
    prefetch_pair(x, pair);
#pragma unroll
    for (int first = 0; first < HIDDEN && kGates; first += 4 * WIDTH) {
      const int channel = first + lane_id() % 4 * WIDTH;
      if (pair.is_real && channel < HIDDEN) prefetch(planes + range.in_planes(pair, channel));
    }
  }
}

/// The first stage of a pass has no down tile, and the last no up tile.
template <class Stages>
__device__ __forceinline__ void load_stage(Stages& feed, const u8* packed, int step) {
  const int chunk = step % (kChunks + 1);
  const int start = chunk == 0 ? sizeof(DownTile) : 0;
  const int bytes = (chunk == kChunks ? int{sizeof(DownTile)} : kChunkBytes) - start;
  const int offset = (step - step / (kChunks + 1)) * kChunkBytes - int{sizeof(DownTile)} + start;
  feed.fill(bytes, [&](Stage& stage, Mbarrier& full) {
    copy_bytes(reinterpret_cast<u8*>(&stage) + start, packed + offset, bytes, full);
  });
}

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    pair_mlp(TYPE* y, const TYPE* x, const Attended* planes, const MASK* mask, const u8* packed,
             float epsilon, int count, int n, int first_row, int is_transposed) {
  const PairRange range{count, n, first_row, is_transposed};
  const auto* table = reinterpret_cast<const float*>(packed + kTableOffset);
  Weights weights;
  const auto produce = [&] {
    weights.produce(range, [&](auto& feed, int step, int part) {
      load_stage(feed, packed + part * kPartBytes, step);
    });
  };
  const auto consume = [&](int consumer) {
    Parked& parked = reinterpret_cast<Parked*>(weights.end())[PARKS * consumer];
    range.for_each_tile(consumer, [&](int index) {
      Tile tile{range, planes, table, parked, {range.at(index, 0), range.at(index, 1)}};
      normalise(tile.z, x, tile.pairs, table, epsilon);
      if constexpr (PARKS != 0) tile.park(consumer);
      if constexpr (PREFETCH != 0) prefetch_tile(x, planes, range, index + PairRange::stride());
#pragma unroll 1
      for (int pass = 0; pass < kPasses; ++pass) {
        Accumulator<COLUMNS> acc;
        tile.project(acc, weights, pass);
        const int same = afresh(index);
        store_pass(y, acc, pass, {range.at(same, 0), range.at(same, 1)}, x, mask);
      }
    });
  };
  run_roles(produce, consume);
}

}  // namespace hone::pair_op
