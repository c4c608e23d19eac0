// TriMul's front on sm_90a, for widths that are multiples of 64. It computes what front.cuh does.
//
//   x       rows, as pair_stream.cuh describes them
//   planes  those of a and then of b, or with one of the SIDES just those from `first_chunk` on
//   gates   with STORES_GATE, fp16 planes of the output gate's sums, without their bias
//
// The kernel is persistent. Each consumer owns a tile of 64 pairs at a time, which a producer of
// its own brings by TMA. One more producer brings the weights, 128 rows at a time. The consumers
// fall into taking turns, so that the tensor cores work for one while another gates. The weights
// carry their biases, as kNormOffset explains, since wgmma leaves shared memory little time for
// loads.
//
// One thread stores all the consumers' tiles together. They are neighbours in each plane, and DRAM
// takes their lines faster that way.
//
// Constants: as in weight_queue.cuh; PLANE, MASK, SIDES, STORES_GATE, STAGES and STAGE_SLABS.
#include "trimul/kernels/gates.cuh"
#include "trimul/kernels/pair_math.cuh"
#include "trimul/kernels/weight_queue.cuh"

namespace hone::trimul_op {

constexpr int kStageColumns = STAGE_SLABS * kTileK;
constexpr int kProductStages = DIM / kStageColumns;
constexpr int kPlanePanels = SIDES * HIDDEN / kPanel;
constexpr int kGateWidth = STORES_GATE != 0 ? kForm.gate_width() : 0;
/// The last product for a gate may run on into other weights, and its second half is not used.
constexpr int kProducts = kPlanePanels + pieces(kGateWidth, kFrontRows);
constexpr int kChunkBytes = kPacking.of_x(1).bytes();
constexpr int kWeightOffset = kPacking.weight_offset(0);

using Weights =
    WeightQueue<SharedTile<f16, kFrontRows, kStageColumns>, kProducts * kProductStages, STAGES>;
constexpr int kSlots =
    StreamLayout{CONSUMERS, Weights::kStages, STAGE_SLABS* kFrontRows, STAGING}.slots();
/// Which producer stores. Weights that are loaded only once leave theirs free for it.
constexpr int kStorer = Weights::kIsResident ? CONSUMERS : CONSUMERS + 1;
using Slots = Queue<Slot, kSlots>;
using NormedX = RegisterTile<f16, DIM / kStepK>;

struct Shared {
  Weights::Stages weights;
  Slot slots[CONSUMERS][kSlots];
  Slot staging[STAGING][CONSUMERS];
  Weights::Barriers weight_ring;
  Ring<STAGING> staging_ring;
  Ring<kSlots> slot_rings[CONSUMERS];
};

/// Passes panels from the consumers to the thread that stores them.
class PanelQueue {
 public:
  __device__ __forceinline__ explicit PanelQueue(Shared& shared) : shared_(shared) {}

  __device__ __forceinline__ void push(int consumer, int warp, const Fragment* steps) {
    shared_.staging_ring.wait_until_empty(next_);
#pragma unroll
    for (int step = 0; step < kPanelSteps; ++step)
      shared_.staging[next_.stage][consumer].store_transposed(step, warp, steps[step]);
    fence_shared_for_async();
    __syncwarp();
    if (lane_id() == 0) shared_.staging_ring.full(next_).arrive();
    next_ = next_.after(1);
  }

  /// Stores the next panels as the planes up to `channels`. `tile` is the first consumer's.
  __device__ __forceinline__ void store(const TensorMap& map, int tile, int channels) {
#pragma unroll 1
    for (int channel = 0; channel < channels; channel += kPanel) {
      shared_.staging_ring.wait_until_full(next_);
#pragma unroll
      for (int i = 0; i < kPanelSteps * CONSUMERS; ++i) {
        Slot& slot = shared_.staging[next_.stage][i % CONSUMERS];
        tensor_store(map, (tile + i % CONSUMERS) * kWarpgroupRows, channel + i / CONSUMERS * kStepK,
                     0, &slot.rows<kStepK>(i / CONSUMERS));
      }
      wait_for_store_reads<0>();
      shared_.staging_ring.release(next_.stage);
      next_ = next_.after(1);
    }
  }

 private:
  Shared& shared_;
  RingPosition<STAGING> next_;
};

/// Gives the sigmoids of a thread's pairs their factors: the mask, scaled for its sample.
class MaskReader {
 public:
  __device__ __forceinline__ MaskReader(const MASK* mask, const float* parts, int count)
      : mask_(mask), parts_(parts), count_(count) {}

  /// Call this a tile ahead.
  __device__ __forceinline__ void request(PairGrid grid, PairRun run) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (mask_ != nullptr && grid.has(run, half)) given_[half] = mask_[grid.index(run, half)];
    }
  }

  __device__ __forceinline__ void turn_to(int sample) {
    sample_ = sample;
    scale_ = mask_scale_of(parts_, count_, sample);
  }

  __device__ __forceinline__ void read(Sigmoid (&masked)[2], PairGrid grid, PairRun run) {
    if (run.sample != sample_) turn_to(run.sample);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float value = mask_ == nullptr ? 1 : to_float(given_[half]);
      masked[half] = Sigmoid(grid.has(run, half) ? value * scale_ : 0);
    }
  }

 private:
  const MASK* mask_;
  const float* parts_;
  int count_;
  int sample_ = -1;
  float scale_ = 0;
  MASK given_[2] = {};
};

/// Sets the accumulator to product `index` of the tile.
__device__ __forceinline__ void project(Accumulator<kFrontRows>& acc, const NormedX& z,
                                        Weights& weights, int index) {
  constexpr int kSteps = kStageColumns / kStepK;
#pragma unroll
  for (int i = 0; i < kProductStages; ++i) {
    const auto& stage = weights.take(index * kProductStages + i);
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const Fragment& a = z.fragments[0][i * kSteps + step];
      i + step == 0 ? wgmma<false>(acc, a, describe(stage, step))
                    : wgmma(acc, a, describe(stage, step));
    }
    wgmma_commit();
    if (i == 0 || Weights::kIsResident) continue;
    wgmma_wait<1>();
    weights.release(1);
  }
  wait_for_products(acc);
  weights.release();
}

/// In the accumulator, 8 columns of a projection alternate with those of its gate.
__device__ __forceinline__ void gate(Fragment (&steps)[kPanelSteps],
                                     const Accumulator<kFrontRows>& acc,
                                     const Sigmoid (&masked)[2]) {
#pragma unroll
  for (int step = 0; step < kPanelSteps; ++step) {
    steps[step] = fragment_of<PLANE>(step, [&](int octet, int i) {
      return acc[2 * octet][i] * masked[i / 2](acc[2 * octet + 1][i]);
    });
  }
}

__device__ __forceinline__ void push_weights(Weights& weights, const TensorMap& packed,
                                             int first_chunk) {
#pragma unroll 1
  for (int load = 0; load < kProducts * kProductStages; ++load) {
    const int chunk = first_chunk + load / kProductStages * 2;
    const int k_tile = load % kProductStages * STAGE_SLABS;
    weights.push<STAGE_SLABS, 2>(packed, kWeightOffset + chunk * kChunkBytes + k_tile * kSlotBytes,
                                 kChunkBytes);
  }
}

extern "C" __global__ void __launch_bounds__(Block::kThreads, 1)
    trimul_streamed_front(const __grid_constant__ TensorMap planes,
                          const __grid_constant__ TensorMap gates,
                          const __grid_constant__ TensorMap x, const MASK* mask,
                          const __grid_constant__ TensorMap packed_map, const u8* packed,
                          const float* mask_parts, int parts, int first_chunk, int n, int samples,
                          int rows, int columns, int pitch) {
  auto& shared = dynamic_shared_as<Shared>();
  const PairGrid grid{{n, samples, rows, columns, pitch}};
  Weights weights(shared.weights, shared.weight_ring);
  PanelQueue panels(shared);
  prefetch_maps(planes, x, packed_map);
  shared.staging_ring.init(Block::kConsumerWarps, 1);
  for (Ring<kSlots>& ring : shared.slot_rings) ring.init(1, 4);
  shared.weight_ring.init(1, Block::kConsumerWarps);

  // x and the mask were there before the pack kernel began, so their loads need not wait for that.
  const auto produce = [&](int producer) {
    if (producer < CONSUMERS) {
      Slots slots(shared.slots[producer], shared.slot_rings[producer]);
      return grid.for_each_tile(producer,
                                [&](int tile) { TileLoader(slots, grid, tile).rows(x, DIM); });
    }
    wait_for_previous_kernel();
    if (producer == CONSUMERS)
      weights.produce(grid, [&] { push_weights(weights, packed_map, first_chunk); });
    if (producer != kStorer) return;
    grid.for_each_tile(0, [&](int tile) {
      panels.store(planes, tile, kPlanePanels * kPanel);
      panels.store(gates, tile, kGateWidth);
    });
  };
  const auto consume = [&](int consumer) {
    const int warp = warp_id() % 4;
    Slots slots(shared.slots[consumer], shared.slot_rings[consumer]);
    MaskReader masks(mask, mask_parts, parts);
    PairRun next = grid.run(static_cast<int>(blockIdx.x) * CONSUMERS + consumer, warp);
    masks.request(grid, next);
    wait_for_previous_kernel();
    let_next_kernel_start();
    const float epsilon = reinterpret_cast<const PackedHeader*>(packed)->epsilon;
    masks.turn_to(next.sample);
    grid.for_each_tile(consumer, [&](int tile) {
      const PairRun run = next;
      NormedX z;
      take_normalised(z, slots, warp, {grid.has(run, 0), grid.has(run, 1)}, epsilon, kNormOffset);
      Sigmoid masked[2];
      masks.read(masked, grid, run);
      next = grid.run(tile + PairGrid::stride(), warp);
      masks.request(grid, next);
#pragma unroll 1
      for (int panel = 0; panel < kPlanePanels; ++panel) {
        Accumulator<kFrontRows> acc;
        project(acc, z, weights, panel);
        Fragment steps[kPanelSteps];
        gate(steps, acc, masked);
        panels.push(consumer, warp, steps);
      }
#pragma unroll 1
      for (int first = 0; first < kGateWidth; first += kFrontRows) {
        Accumulator<kFrontRows> acc;
        project(acc, z, weights, kPlanePanels + first / kFrontRows);
        const auto sums = RegisterTile<f16, 2 * kPanelSteps>::of(acc);
        panels.push(consumer, warp, sums.fragments[0]);
        if (first + kPanel < kGateWidth)
          panels.push(consumer, warp, sums.fragments[0] + kPanelSteps);
      }
    });
  };
  Block::run<kStorer + 1>(produce, consume);
}

}  // namespace hone::trimul_op
