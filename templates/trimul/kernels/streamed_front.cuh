// TriMul's front on sm_90a, for widths that are multiples of 64. It computes what front.cuh does.
//
//   x       rows, as pair_stream.cuh describes them, and `x_rows` their address
//   planes  those of a and then of b, or with one of the SIDES just those from `first_chunk` on
//   gates   with STORES_GATE, fp16 planes of the output gate's sums, without their bias
//
// The kernel is persistent. Each consumer owns a tile of 64 pairs at a time, which a producer of
// its own brings by TMA. One more producer brings the weights, 64 rows at a time. A consumer has
// two accumulators, and gates one while the tensor cores fill the other.
//
// Constants: as in weight_queue.cuh; PLANE, MASK, SIDES, STORES_GATE and STAGES.
#include "trimul/kernels/gates.cuh"
#include "trimul/kernels/pair_math.cuh"
#include "trimul/kernels/weight_queue.cuh"

namespace hone::trimul_op {

constexpr int kPlaneChunks = SIDES * kPacking.side_chunks();
constexpr int kChunks = kPlaneChunks + (STORES_GATE != 0 ? kPacking.gate_chunks() : 0);
constexpr int kChunkBytes = kPacking.of_x(1).bytes();
constexpr int kWeightOffset = kPacking.weight_offset(0);
constexpr int kBiasOffset = kPacking.bias_offset(0);

using Weights = WeightQueue<kChunks, DIM, STAGES>;
constexpr int kSlots = StreamLayout{CONSUMERS, Weights::kStages, DIM, STAGING}.slots();
using Slots = Queue<Slot, kSlots>;

struct Shared {
  Weights::Chunk chunks[Weights::kStages];
  Slot slots[CONSUMERS][kSlots];
  Slot staging[CONSUMERS][STAGING];
  Weights::Barriers chunk_ring;
  Ring<kSlots> slot_rings[CONSUMERS];
};

/// A chunk's 32 channels of a or b.
__device__ __forceinline__ void gate_side(Fragment* steps, const Accumulator<kPanel>& acc,
                                          const Sigmoid (&masked)[2]) {
#pragma unroll
  for (int step = 0; step < kPanelSteps / 2; ++step) {
    steps[step] = fragment_of<PLANE>(step, [&](int octet, int i) {
      return acc[2 * octet][i] * masked[i / 2](acc[2 * octet + 1][i]);
    });
  }
}

/// If the slots cannot hold a whole tile, the rest of it should at least be in L2.
__device__ __forceinline__ void prefetch_rows(const Activation* x, PairGrid grid, PairRun run) {
  const int pairs = min(kWarpRows, grid.columns - run.j);
  if (PREFETCH != 0 && pairs > 0)
    warp_prefetch(x + (i64{run.line} * grid.n + run.j) * DIM,
                  pairs * DIM * int{sizeof(Activation)});
}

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

  __device__ __forceinline__ void read(Sigmoid (&masked)[2], PairGrid grid, PairRun run) {
    if (run.sample != sample_) {
      sample_ = run.sample;
      scale_ = mask_scale_of(parts_, count_, sample_);
    }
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

/// Calls finish(chunk, accumulator) for each chunk's product, while the next one's runs.
template <class Finish>
__device__ __forceinline__ void project(const RegisterTile<f16, DIM / kStepK>& z, Weights& weights,
                                        const float* biases, Finish finish) {
  Accumulator<kPanel> accs[2];
  const auto prepare = [&](int chunk) {
    Accumulator<kPanel>& acc = accs[chunk % 2];
    chunk < kPlaneChunks ? start_at(acc, biases + chunk * kPanel) : start_at_zero(acc);
    pin_registers(acc);
  };
  prepare(0);
  prepare(1);
  start_product(accs[0], z, weights.take<DIM>(0));
#pragma unroll
  for (int chunk = 0; chunk < kChunks; ++chunk) {
    if (chunk + 1 < kChunks) {
      start_product(accs[(chunk + 1) % 2], z, weights.take<DIM>(chunk + 1));
      wgmma_wait<1>();
      weights.release(1);
    } else {
      wgmma_wait<0>();
      weights.release();
    }
    pin_registers(accs[chunk % 2]);
    finish(chunk, accs[chunk % 2]);
    if (chunk + 2 < kChunks) prepare(chunk + 2);
  }
}

extern "C" __global__ void __launch_bounds__(Block::kThreads, 1)
    trimul_streamed_front(const __grid_constant__ TensorMap planes,
                          const __grid_constant__ TensorMap gates,
                          const __grid_constant__ TensorMap x, const Activation* x_rows,
                          const MASK* mask, const __grid_constant__ TensorMap packed_map,
                          const u8* packed, const float* mask_parts, int parts, int first_chunk,
                          int n, int samples, int rows, int columns, int pitch) {
  auto& shared = *reinterpret_cast<Shared*>(dynamic_shared());
  const PairGrid grid{{n, samples, rows, columns, pitch}};
  Weights weights(shared.chunks, shared.chunk_ring);
  for (Ring<kSlots>& ring : shared.slot_rings) ring.init(1, 4);
  shared.chunk_ring.init(1, Block::kConsumerWarps);

  // x and the mask were there before the pack kernel began, so their loads need not wait for that.
  const auto produce = [&](int producer) {
    if (producer < CONSUMERS) {
      Slots slots(shared.slots[producer], shared.slot_rings[producer]);
      return grid.for_each_tile(producer, [&](int tile) {
        TileLoader(slots, grid, tile).rows<Eviction::EVICTION>(x, DIM);
      });
    }
    wait_for_previous_kernel();
    weights.produce(grid, [&] {
#pragma unroll 1
      for (int chunk = first_chunk; chunk < first_chunk + kChunks; ++chunk)
        weights.push<DIM>(packed_map, kWeightOffset + chunk * kChunkBytes);
    });
  };
  const auto consume = [&](int consumer) {
    const int warp = warp_id() % 4;
    Slots slots(shared.slots[consumer], shared.slot_rings[consumer]);
    TileWriter writer(shared.staging[consumer], consumer, warp);
    MaskReader masks(mask, mask_parts, parts);
    masks.request(grid, grid.run(static_cast<int>(blockIdx.x) * CONSUMERS + consumer, warp));
    wait_for_previous_kernel();
    let_next_kernel_start();
    const float epsilon = reinterpret_cast<const PackedHeader*>(packed)->epsilon;
    const auto* biases =
        reinterpret_cast<const float*>(packed + kBiasOffset) + first_chunk * kPanel;
    grid.for_each_tile(consumer, [&](int tile) {
      const PairRun run = grid.run(tile, warp);
      RegisterTile<f16, DIM / kStepK> z;
      take_normalised(z, slots, warp, {grid.has(run, 0), grid.has(run, 1)}, epsilon);
      Sigmoid masked[2];
      masks.read(masked, grid, run);
      const PairRun next = grid.run(tile + PairGrid::stride(), warp);
      masks.request(grid, next);
      prefetch_rows(x_rows, grid, next);

      Fragment steps[kPanelSteps];
      project(z, weights, biases, [&](int chunk, const Accumulator<kPanel>& acc) {
        if (chunk >= kPlaneChunks) {
          return writer.planes(gates, tile, RegisterTile<f16, kPanelSteps>::of(acc).fragments[0],
                               (chunk - kPlaneChunks) * kPanel);
        }
        gate_side(steps + chunk % 2 * kPanelSteps / 2, acc, masked);
        if (chunk % 2 == 1) writer.planes(planes, tile, steps, chunk / 2 * kPanel);
      });
    });
    writer.finish();
  };
  Block::run<CONSUMERS + 1>(produce, consume);
}

}  // namespace hone::trimul_op
