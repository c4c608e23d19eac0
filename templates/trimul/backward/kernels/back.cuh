// The gradient of TriMul's back, with the gate after: from dy to the gradients of t, of the output
// projection and of the gate. It works both layer norms, the projection and the gate out again.
//
//   x, dy    rows
//   saved    a, b and t as planes, and `units` [samples, HIDDEN], what 1 stands for in those of t
//   out      the planes that GradientPlanes lists as the back's
//   scales   [pairs], the reciprocal of the spread of each row of x, for the front
//   weights  as fold.cuh left them, with their `biases`
//
// The kernel is persistent. Each consumer owns a tile of 64 pairs at a time, and has a producer of
// its own. One more producer streams the weights, which all consumers take from a ring of STAGES
// chunks. The three products come one after another, so that two operands at most are in registers.
//
// Constants: as in pair_stream.cuh; DIM, HIDDEN and STAGES.
#include "trimul/backward/kernels/layout.hpp"
#include "trimul/backward/kernels/tile_writer.cuh"
#include "trimul/kernels/pair_math.cuh"

namespace hone::trimul_op {

constexpr GradientPlanes kPlanes{DIM, HIDDEN};
constexpr FoldedRows kRows{DIM, HIDDEN};
constexpr int kSlots = StreamLayout{CONSUMERS, STAGES, kRows.pitch(), STAGING}.slots();
constexpr int kDimPanels = DIM / kPanel;
constexpr int kHiddenPanels = HIDDEN / kPanel;

/// Room for 64 rows of either matrix, or for 64 columns of the output projection.
using Chunk = SharedTile<bf16, kPanel, kRows.pitch()>;
using ProjectionRows = SharedTile<bf16, kPanel, HIDDEN>;
using GateRows = SharedTile<bf16, kPanel, DIM>;
using ProjectionColumns = SharedTile<bf16, DIM, kPanel>;

struct Shared {
  Chunk chunks[STAGES];
  Slot slots[CONSUMERS][kSlots];
  Slot staging[CONSUMERS][STAGING];
  Ring<STAGES> chunk_ring;
  Ring<kSlots> slot_rings[CONSUMERS];
};

using Chunks = Queue<Chunk, STAGES>;
using Slots = Queue<Slot, kSlots>;

__device__ __forceinline__ void load_weights(Chunks& chunks, const TensorMap& weights) {
#pragma unroll 1
  for (int row = kRows.projection(); row < kRows.count(); row += kPanel) {
    chunks.push(
        [&](Chunk& chunk, Mbarrier& full) {
          load_tile(ProjectionRows::at(chunk.bytes()), weights, row, 0, full);
        },
        sizeof(ProjectionRows));
  }
#pragma unroll 1
  for (int row = kRows.gate(); row < kRows.projection(); row += kPanel) {
    chunks.push(
        [&](Chunk& chunk, Mbarrier& full) {
          load_tile(GateRows::at(chunk.bytes()), weights, row, 0, full);
        },
        sizeof(GateRows));
  }
#pragma unroll 1
  for (int column = 0; column < HIDDEN; column += kPanel) {
    const auto load = [&](Chunk& chunk, Mbarrier& full) {
      for (int i = 0; i < kDimPanels; ++i) {
        load_tile(ProjectionColumns::at(chunk.bytes()).rows<kPanel>(i), weights,
                  kRows.projection() + i * kPanel, column, full);
      }
    };
    chunks.push(load, sizeof(ProjectionColumns));
  }
}

/// One warp's work on one tile.
struct BackGradient {
  Chunks& chunks;
  Slots& slots;
  TileWriter& writer;
  const TensorMap& out;
  const float* units;
  const float* biases;
  float epsilon;
  int tile;
  int warp;
  bool is_real[2];

  /// First the output projection without its bias, and then the projection's gradient.
  RegisterTile<bf16, DIM / kStepK> projection = {};
  /// The sum over a row of the normalised t times its gradient. It is also that of the projection
  /// times its own gradient, which is known sooner.
  float overlaps[2] = {};

  template <int kSteps>
  __device__ __forceinline__ void write(const RegisterTile<bf16, kSteps>& rows, int first_channel) {
#pragma unroll
    for (int step = 0; step < kSteps; step += kPanelSteps)
      writer.planes(out, tile, rows.fragments[0] + step, first_channel + step * kStepK);
  }

  /// Returns the norm of t.
  __device__ __forceinline__ PairNorm project() {
    Panel<bf16> t[kHiddenPanels];
#pragma unroll
    for (Panel<bf16>& panel : t) panel = take_planes(slots, warp);
    RegisterTile<bf16, HIDDEN / kStepK> normed;
    const PairNorm norm =
        normalise(normed, is_real, {epsilon, epsilon}, kNormOffset, [&](int octet, int i) {
          return t[octet / kPanelOctets](octet % kPanelOctets, i) * channel_value(units, octet, i);
        });
#pragma unroll
    for (int panel = 0; panel < kDimPanels; ++panel) {
      Accumulator<kPanel> acc = {};
      start_product(acc, normed, ProjectionRows::at(chunks.take().bytes()));
      if (panel == 0) write(normed, kPlanes.normed_t());
      wait_for_products(acc);
      chunks.release();
#pragma unroll
      for (int step = 0; step < kPanelSteps; ++step) {
        projection.fragments[0][panel * kPanelSteps + step] =
            fragment_of(step, [&](int octet, int i) { return acc[octet][i]; });
      }
    }
    return norm;
  }

  /// Returns the norm of x.
  __device__ __forceinline__ PairNorm gate() {
    RegisterTile<bf16, DIM / kStepK> normed;
    const PairNorm norm = take_normalised(normed, slots, warp, is_real, epsilon, kNormOffset);
    write(normed, kPlanes.normed_x());
#pragma unroll
    for (int panel = 0; panel < kDimPanels; ++panel) {
      Accumulator<kPanel> acc;
      start_at(acc, biases + kRows.gate() + panel * kPanel);
      start_product(acc, normed, GateRows::at(chunks.take().bytes()));
      const Panel<Activation> dy = take_rows(slots, warp);
      wait_for_products(acc);
      chunks.release();
      gate_panel(panel, acc, dy);
    }
    write(projection, kPlanes.projection());
    return norm;
  }

  __device__ __forceinline__ void gate_panel(int panel, const Accumulator<kPanel>& sums,
                                             const Panel<Activation>& dy) {
    const float* bias = biases + kRows.projection() + panel * kPanel;
    Fragment of_gate[kPanelSteps];
#pragma unroll
    for (int step = 0; step < kPanelSteps; ++step) {
      Fragment& of_projection = projection.fragments[0][panel * kPanelSteps + step];
      Panel<bf16> values;
      values.put(step, of_projection);
      const auto opening = [&](int octet, int i) { return sigmoid(sums[octet][i]); };
      const auto gated = [&](int octet, int i) { return dy(octet, i) * opening(octet, i); };
      of_gate[step] = fragment_of(step, [&](int octet, int i) {
        overlaps[i / 2] = fmaf(gated(octet, i), values(octet, i), overlaps[i / 2]);
        return gated(octet, i) * (values(octet, i) + channel_value(bias, octet, i)) *
               (1 - opening(octet, i));
      });
      of_projection = fragment_of(step, gated);
    }
    writer.planes(out, tile, of_gate, kPlanes.gate() + panel * kPanel);
  }

  /// The folded weights' rows have no mean, and so the gradient of the normalised t has none.
  __device__ __forceinline__ void to_t(const PairNorm& norm) {
#pragma unroll
    for (float& overlap : overlaps) overlap = sum_over_lanes<4>(overlap) / HIDDEN;
#pragma unroll 1
    for (int first = 0; first < HIDDEN; first += kPanel) {
      Accumulator<kPanel> acc = {};
      start_product<Major::mn>(acc, projection, ProjectionColumns::at(chunks.take().bytes()));
      const Panel<bf16> t = take_planes(slots, warp);
      wait_for_products(acc);
      chunks.release();
      Fragment dt[kPanelSteps];
#pragma unroll
      for (int step = 0; step < kPanelSteps; ++step) {
        dt[step] = fragment_of(step, [&](int octet, int i) {
          const float normed = norm(t(octet, i) * channel_value(units + first, octet, i), i);
          return norm.norms[i / 2].scale * fmaf(-normed, overlaps[i / 2], acc[octet][i]);
        });
      }
      writer.planes(out, tile, dt, kPlanes.t() + first);
    }
  }
};

extern "C" __global__ void __launch_bounds__(Block::kThreads, 1)
    trimul_back_gradient(const __grid_constant__ TensorMap out, float* scales,
                         const __grid_constant__ TensorMap x, const __grid_constant__ TensorMap dy,
                         const __grid_constant__ TensorMap saved, const float* units,
                         const __grid_constant__ TensorMap weights, const float* biases,
                         float epsilon, int samples, int n) {
  auto& shared = dynamic_shared_as<Shared>();
  const PairGrid grid{{n, samples, n, n, pieces(n, kWarpRows) * kWarpRows}};
  Chunks chunks(shared.chunks, shared.chunk_ring);
  shared.chunk_ring.init(1, Block::kConsumerWarps);
  for (Ring<kSlots>& ring : shared.slot_rings) ring.init(1, 4);
  wait_for_previous_kernel();
  let_next_kernel_start();

  const auto produce = [&](int producer) {
    if (producer == CONSUMERS)
      return grid.for_each_tile(0, [&](int /*tile*/) { load_weights(chunks, weights); });
    Slots slots(shared.slots[producer], shared.slot_rings[producer]);
    grid.for_each_tile(producer, [&](int tile) {
      TileLoader load(slots, grid, tile);
      load.planes<Eviction::normal>(saved, 2 * HIDDEN, HIDDEN);
      load.rows(x, DIM);
      load.rows(dy, DIM);
      load.planes(saved, 2 * HIDDEN, HIDDEN);
    });
  };
  const auto consume = [&](int consumer) {
    const int warp = warp_id() % 4;
    Slots slots(shared.slots[consumer], shared.slot_rings[consumer]);
    TileWriter writer(shared.staging[consumer], consumer, warp);
    grid.for_each_tile(consumer, [&](int tile) {
      const PairRun run = grid.run(tile, warp);
      BackGradient work{chunks, slots,   writer, out,  units + i64{run.sample} * HIDDEN,
                        biases, epsilon, tile,   warp, {grid.has(run, 0), grid.has(run, 1)}};
      const PairNorm of_t = work.project();
      const PairNorm of_x = work.gate();
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        store_if(work.is_real[half] && lane_id() % 4 == 0, scales + grid.index(run, half),
                 of_x.norms[half].scale);
      }
      work.to_t(of_t);
    });
    writer.finish();
  };
  Block::run<CONSUMERS + 1>(produce, consume);
}

}  // namespace hone::trimul_op
