// The gradient of TriMul's front: from those of a, b and the output gate to those of x and of the
// projections and gates of a and b, which it works out again.
//
//   planes   as GradientPlanes lists them, through one map to load and one to store. The gradient
//            of a is in the units of b's saved planes, and that of b in a's
//   units    [2, samples, HIDDEN], what 1 stands for in those of a and of b
//   scales   as the back left them
//   dx, dy   rows. With RESIDUAL, dy is added to dx
//   weights  as fold.cuh left them, with their `biases`
//
// Roles and tiles are as in back.cuh. The gradient of the normalised x takes most of the registers,
// so that x stays in shared memory, in HELD tiles for each consumer. Each chunk of weights serves
// two products: one as it lies, and one transposed.
//
// Constants: as in pair_stream.cuh; DIM, HIDDEN, MASK, RESIDUAL, STAGES and HELD.
#include "trimul/backward/kernels/layout.hpp"
#include "trimul/backward/kernels/tile_writer.cuh"
#include "trimul/kernels/pair_math.cuh"

namespace hone::trimul_op {

using Chunk = SharedTile<bf16, kPanel, DIM>;
using NormedX = SharedTile<bf16, DIM, kWarpgroupRows>;

constexpr GradientPlanes kPlanes{DIM, HIDDEN};
constexpr FoldedRows kRows{DIM, HIDDEN};
constexpr int kSlots =
    StreamLayout{CONSUMERS, STAGES, DIM, STAGING, HELD* DIM* kSwizzleBytes}.slots();
constexpr int kChunkChannels = kPanel / 2;

struct Shared {
  Chunk chunks[STAGES];
  NormedX held[CONSUMERS][HELD];
  Slot slots[CONSUMERS][kSlots];
  Slot staging[CONSUMERS][STAGING];
  Ring<STAGES> chunk_ring;
  Ring<HELD> held_rings[CONSUMERS];
  Ring<kSlots> slot_rings[CONSUMERS];
};

using Chunks = Queue<Chunk, STAGES>;
using Slots = Queue<Slot, kSlots>;
using HeldTiles = Queue<NormedX, HELD>;

/// One warp's work on one tile.
struct FrontGradient {
  Chunks& chunks;
  Slots& slots;
  TileWriter& writer;
  int tile;
  int warp;
  /// The gradient of the normalised x. The folded weights' rows have no mean, and so it has none.
  Accumulator<DIM> dz = {};

  __device__ __forceinline__ void add_output_gate() {
#pragma unroll
    for (int panel = 0; panel < DIM / kPanel; ++panel) {
      const Slot& gradient = slots.take();
      start_product<Major::mn, Major::mn>(dz, gradient, chunks.take());
      wait_for_products(dz);
      slots.release();
      chunks.release();
    }
  }

  /// For 32 channels of a or b from `channel`, counted over both. gradient(octet, i) is theirs.
  template <class Gradient>
  __device__ __forceinline__ void add_chunk(const TensorMap& out, const NormedX& z,
                                            const float* biases, int channel, Gradient gradient) {
    constexpr int kGates = kChunkChannels / 8;
    Accumulator<kPanel> acc;
    start_at(acc, biases + 2 * channel);
    const Chunk& weights = chunks.take();
    start_product<Major::mn>(acc, z, weights);
    wait_for_products(acc);
#pragma unroll
    for (int i = 0; i < 4 * kGates; ++i) {
      float& value = acc[i / 4][i % 4];
      float& gate = acc[kGates + i / 4][i % 4];
      const float opening = sigmoid(gate);
      const float gated = gradient(i / 4, i % 4) * opening;
      gate = gated * fmaf(-value, opening, value);
      value = gated;
    }
    const auto both = RegisterTile<bf16, kPanelSteps>::of(acc);
    start_product<Major::mn>(dz, both, weights);
    writer.planes(out, tile, both.fragments[0],
                  [=](int step) { return channel + step % 2 * kStepK + step / 2 * 2 * HIDDEN; });
    wait_for_products(dz);
    chunks.release();
  }

  /// `units` are those of a for this sample, and those of b are `units_apart` further on.
  __device__ __forceinline__ void add_sides(const TensorMap& out, const NormedX& z,
                                            const float* biases, const float* units,
                                            i64 units_apart, const float (&mask)[2]) {
#pragma unroll 1
    for (int channel = 0; channel < 2 * HIDDEN; channel += kPanel) {
      const Panel<bf16> gradient = take_planes(slots, warp);
      const float* unit = units + (channel < HIDDEN ? units_apart + channel : channel - HIDDEN);
#pragma unroll
      for (int first = 0; first < kPanelOctets; first += kChunkChannels / 8) {
        add_chunk(out, z, biases, channel + 8 * first, [&](int octet, int i) {
          return gradient(first + octet, i) * channel_value(unit, first + octet, i) * mask[i / 2];
        });
      }
    }
  }

  __device__ __forceinline__ Panel<bf16> panel_of(const NormedX& z, int panel) const {
    Panel<bf16> values;
#pragma unroll
    for (int step = 0; step < kPanelSteps; ++step)
      values.put(step, z.load_transposed(panel * kPanelSteps + step, warp));
    return values;
  }

  __device__ __forceinline__ void to_x(const TensorMap& dx, PairRun run, const NormedX& z,
                                       const float (&scales)[2]) {
    float overlaps[2] = {};
#pragma unroll
    for (int panel = 0; panel < DIM / kPanel; ++panel) {
      const Panel<bf16> normed = panel_of(z, panel);
#pragma unroll
      for (int i = 0; i < kPanel / 2; ++i) {
        overlaps[i / 2 % 2] = fmaf(dz[panel * kPanelOctets + i / 4][i % 4],
                                   normed(i / 4, i % 4) - kNormOffset, overlaps[i / 2 % 2]);
      }
    }
#pragma unroll
    for (float& overlap : overlaps) overlap = sum_over_lanes<4>(overlap) / DIM;
#pragma unroll
    for (int panel = 0; panel < DIM / kPanel; ++panel) {
      const Panel<bf16> normed = panel_of(z, panel);
      const Panel<Activation> dy = RESIDUAL != 0 ? take_rows(slots, warp) : Panel<Activation>{};
      writer.rows(dx, run, panel * kPanel, [&](int octet, int i) {
        const float across = fmaf(kNormOffset - normed(octet, i), overlaps[i / 2],
                                  dz[panel * kPanelOctets + octet][i]);
        return RESIDUAL != 0 ? fmaf(across, scales[i / 2], dy(octet, i)) : across * scales[i / 2];
      });
    }
  }
};

extern "C" __global__ void __launch_bounds__(Block::kThreads, 1) trimul_front_gradient(
    const __grid_constant__ TensorMap dx, const __grid_constant__ TensorMap out,
    const __grid_constant__ TensorMap planes, const __grid_constant__ TensorMap dy,
    const MASK* mask, const float* scales, const float* units,
    const __grid_constant__ TensorMap weights, const float* biases, int samples, int n) {
  auto& shared = dynamic_shared_as<Shared>();
  const PairGrid grid{{n, samples, n, n, pieces(n, kWarpRows) * kWarpRows}};
  Chunks chunks(shared.chunks, shared.chunk_ring);
  shared.chunk_ring.init(1, Block::kConsumerWarps);
  for (Ring<HELD>& ring : shared.held_rings) ring.init(1, 4);
  for (Ring<kSlots>& ring : shared.slot_rings) ring.init(1, 4);
  wait_for_previous_kernel();
  let_next_kernel_start();

  const auto load_weights = [&](int /*tile*/) {
#pragma unroll 1
    for (int i = 0; i < kRows.projection(); i += kPanel) {
      const int row = i < DIM ? kRows.gate() + i : i - DIM;
      chunks.push([&](Chunk& chunk, Mbarrier& full) { load_tile(chunk, weights, row, 0, full); });
    }
  };
  const auto produce = [&](int producer) {
    if (producer == CONSUMERS) return grid.for_each_tile(0, load_weights);
    Slots slots(shared.slots[producer], shared.slot_rings[producer]);
    HeldTiles held(shared.held[producer], shared.held_rings[producer]);
    grid.for_each_tile(producer, [&](int tile) {
      TileLoader load(slots, grid, tile);
      load.planes(planes, kPlanes.gate(), DIM);
      held.push([&](NormedX& z, Mbarrier& full) {
        for (int panel = 0; panel < DIM / kPanel; ++panel) {
          tensor_load(&z.rows<kPanel>(panel), planes, tile * kWarpgroupRows,
                      kPlanes.normed_x() + panel * kPanel, 0, full);
        }
      });
      load.planes(planes, kPlanes.side(0), 2 * HIDDEN);
      if (RESIDUAL != 0) load.rows(dy, DIM);
    });
  };
  const auto consume = [&](int consumer) {
    const int warp = warp_id() % 4;
    Slots slots(shared.slots[consumer], shared.slot_rings[consumer]);
    HeldTiles held(shared.held[consumer], shared.held_rings[consumer]);
    TileWriter writer(shared.staging[consumer], consumer, warp);
    grid.for_each_tile(consumer, [&](int tile) {
      const PairRun run = grid.run(tile, warp);
      float kept[2] = {};
      float own_scales[2] = {};
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        if (!grid.has(run, half)) continue;
        kept[half] = mask == nullptr ? 1 : to_float(mask[grid.index(run, half)]);
        own_scales[half] = scales[grid.index(run, half)];
      }
      FrontGradient work{chunks, slots, writer, tile, warp};
      work.add_output_gate();
      const NormedX& z = held.take();
      work.add_sides(out, z, biases, units + i64{run.sample} * HIDDEN, i64{samples} * HIDDEN, kept);
      work.to_x(dx, run, z, own_scales);
      held.release_after_loads();
    });
    writer.finish();
  };
  Block::run<CONSUMERS + 1>(produce, consume);
}

}  // namespace hone::trimul_op
