// TriMul's back on sm_90a, for widths that are multiples of 64. It computes what back.cuh does.
//
//   y, x    rows, as pair_stream.cuh describes them. With RESIDUAL, x is added
//   planes  t, and `units` [samples, HIDDEN], what 1 stands for in each of its planes
//   gates   with STORES_GATE, as streamed_front.cuh left them. Otherwise it works them out from x
//
// Roles and tiles are as in streamed_front.cuh. It makes 64 columns of y at a time.
//
// Constants: as in weight_queue.cuh; PLANE, RESIDUAL, STORES_GATE and STAGES.
#include "trimul/kernels/pair_math.cuh"
#include "trimul/kernels/weight_queue.cuh"

namespace hone::trimul_op {

constexpr bool kGatesAfter = GATES_AFTER != 0;
constexpr bool kProjectsGate = STORES_GATE == 0;
constexpr int kGateChunks = kProjectsGate ? kPacking.gate_chunks() : 0;
constexpr int kColumns = kProjectsGate && DIM > HIDDEN ? DIM : HIDDEN;
constexpr int kGateWeights = kPacking.weight_offset(kPacking.first_gate_chunk());
constexpr int kOutWeights = kPacking.weight_offset(kPacking.first_out_chunk());
constexpr int kGateBiases = kPacking.bias_offset(kPacking.first_gate_chunk());
constexpr int kOutBiases = kPacking.bias_offset(kPacking.first_out_chunk());
constexpr int kOutUnits = kPacking.unit_offset();

using Weights = WeightQueue<kGateChunks + DIM / kPanel, kColumns, STAGES>;
constexpr int kSlots = StreamLayout{CONSUMERS, Weights::kStages, kColumns, STAGING}.slots();
using Slots = Queue<Slot, kSlots>;

struct Shared {
  Weights::Chunk chunks[Weights::kStages];
  Slot slots[CONSUMERS][kSlots];
  Slot staging[CONSUMERS][STAGING];
  Weights::Barriers chunk_ring;
  Ring<kSlots> slot_rings[CONSUMERS];
};

/// One warp's work on one tile.
struct Back {
  Weights& weights;
  Slots& slots;
  const u8* packed;
  int warp;
  bool is_real[2];

  int chunks_taken = 0;
  RegisterTile<f16, DIM / kStepK> z = {};
  /// The left operand of the output projection, and what 1 stands for in each of its rows.
  RegisterTile<f16, HIDDEN / kStepK> hidden = {};
  float row_units[2] = {1, 1};
  /// For a gate before: its sums without their bias.
  Panel<f16> gate_sums[HIDDEN / kPanel] = {};

  __device__ __forceinline__ const PackedHeader& header() const {
    return *reinterpret_cast<const PackedHeader*>(packed);
  }
  __device__ __forceinline__ float table(int offset, int octet, int i) const {
    return channel_value(reinterpret_cast<const float*>(packed + offset), octet, i);
  }

  __device__ __forceinline__ void take_gate_before() {
#pragma unroll
    for (Panel<f16>& sums : gate_sums) {
      if constexpr (kProjectsGate) {
        Accumulator<kPanel> acc = {};
        start_product(acc, z, weights.take<DIM>(chunks_taken++));
        wait_for_products(acc);
        weights.release();
#pragma unroll
        for (int step = 0; step < kPanelSteps; ++step)
          sums.put(step, RegisterTile<f16, 1>::of(acc, step).fragments[0][0]);
      } else {
        sums = take_planes<f16>(slots, warp);
      }
    }
  }

  /// Behind a gate the norm of t may be too small for fp16, so each row is then scaled.
  __device__ __forceinline__ void take_t(const float* units) {
    Panel<PLANE> panels[HIDDEN / kPanel];
#pragma unroll
    for (Panel<PLANE>& panel : panels) panel = take_planes<PLANE>(slots, warp);
    const auto t = [&](int octet, int i) {
      return panels[octet / kPanelOctets](octet % kPanelOctets, i) * channel_value(units, octet, i);
    };
    PairNorm norm;
    const auto value = [&](int octet, int i) {
      const float normed = fmaf(norm(t(octet, i), i), channel_value(header().norm_weight, octet, i),
                                channel_value(header().norm_bias, octet, i));
      if constexpr (kGatesAfter) return normed;
      const float sum = gate_sums[octet / kPanelOctets](octet % kPanelOctets, i);
      return normed * sigmoid_of_scaled(sum + table(kGateBiases, octet, i));
    };
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      norm.measure<HIDDEN>(half, is_real[half], header().epsilon, t);
      float values[HIDDEN / 4];
      float largest = 1e-30F;
#pragma unroll
      for (int i = 0; i < HIDDEN / 4; ++i) {
        values[i] = value(i / 2, 2 * half + i % 2);
        largest = fmaxf(largest, fabsf(values[i]));
      }
      if constexpr (!kGatesAfter) row_units[half] = max_over_lanes<4>(largest) / kPlaneBound;
      const float scale = kGatesAfter ? 1 : fast_reciprocal(row_units[half]);
      put_row(hidden, half, [&](int octet, int i) { return values[2 * octet + i % 2] * scale; });
    }
  }

  __device__ __forceinline__ void put_columns(TileWriter& writer, const TensorMap& y, PairRun run,
                                              int first) {
    constexpr bool kProjectsBoth = kGatesAfter && kProjectsGate;
    const int octets = first / 8;
    Accumulator<kPanel> gate;
    Accumulator<kPanel> out = {};
    if constexpr (kProjectsBoth) {
      start_at(gate, reinterpret_cast<const float*>(packed + kGateBiases) + first);
      // Zeroed any later, it would make the compiler wait for the gate's product.
      pin_registers(out);
      start_product(gate, z, weights.take<DIM>(chunks_taken++));
    }
    start_product(out, hidden, weights.take<HIDDEN>(chunks_taken++));
    if constexpr (kProjectsBoth) {
      wgmma_wait<1>();
      pin_registers(gate);
      weights.release(1);
    }
    float openings[kPanelOctets][4];
    if constexpr (kGatesAfter) {
      const Panel<f16> stored = kProjectsGate ? Panel<f16>{} : take_planes<f16>(slots, warp);
#pragma unroll
      for (int i = 0; i < kPanel / 2; ++i) {
        openings[i / 4][i % 4] = sigmoid_of_scaled(
            kProjectsGate ? gate[i / 4][i % 4]
                          : stored(i / 4, i % 4) + table(kGateBiases, octets + i / 4, i % 4));
      }
    }
    wait_for_products(out);
    weights.release();
    const Panel<Activation> x = RESIDUAL != 0 ? take_rows(slots, warp) : Panel<Activation>{};
    writer.rows<Eviction::EVICTION>(y, run, first, [&](int octet, int i) {
      float update = fmaf(out[octet][i] * row_units[i / 2], table(kOutUnits, octets + octet, i),
                          table(kOutBiases, octets + octet, i));
      if constexpr (kGatesAfter) update *= openings[octet][i];
      return RESIDUAL != 0 ? x(octet, i) + update : update;
    });
  }
};

__device__ __forceinline__ void push_weights(Weights& weights, const TensorMap& packed) {
  const auto push_gate = [&](int chunk) {
    weights.push<DIM>(packed, kGateWeights + chunk * kPanel * DIM * 2);
  };
#pragma unroll 1
  for (int chunk = 0; chunk < kGateChunks && !kGatesAfter; ++chunk) push_gate(chunk);
#pragma unroll 1
  for (int chunk = 0; chunk < DIM / kPanel; ++chunk) {
    if (kGatesAfter && kProjectsGate) push_gate(chunk);
    weights.push<HIDDEN>(packed, kOutWeights + chunk * kPanel * HIDDEN * 2);
  }
}

extern "C" __global__ void __launch_bounds__(Block::kThreads, 1)
    trimul_streamed_back(const __grid_constant__ TensorMap y,
                         const __grid_constant__ TensorMap planes,
                         const __grid_constant__ TensorMap gates,
                         const __grid_constant__ TensorMap x,
                         const __grid_constant__ TensorMap packed_map, const u8* packed,
                         const float* units, int n, int samples, int rows, int columns, int pitch) {
  auto& shared = *reinterpret_cast<Shared*>(dynamic_shared());
  const PairGrid grid{{n, samples, rows, columns, pitch}};
  Weights weights(shared.chunks, shared.chunk_ring);
  for (Ring<kSlots>& ring : shared.slot_rings) ring.init(1, 4);
  shared.chunk_ring.init(1, Block::kConsumerWarps);

  // The front saw the packed weights before it let later kernels start. All else that they wrote
  // is read after t is.
  const auto produce = [&](int producer) {
    if (producer == CONSUMERS)
      return weights.produce(grid, [&] { push_weights(weights, packed_map); });
    Slots slots(shared.slots[producer], shared.slot_rings[producer]);
    grid.for_each_tile(producer, [&](int tile) {
      TileLoader load(slots, grid, tile);
      if (kProjectsGate) load.rows<RESIDUAL != 0 ? Eviction::normal : Eviction::first>(x, DIM);
      wait_for_previous_kernel();
      if (!kProjectsGate && !kGatesAfter) load.planes(gates, 0, HIDDEN);
      load.planes(planes, 0, HIDDEN);
#pragma unroll 1
      for (int first = 0; first < DIM; first += kPanel) {
        if (!kProjectsGate && kGatesAfter) load.planes(gates, first, kPanel);
        if (RESIDUAL != 0) load.rows(x, kPanel, first);
      }
    });
  };
  const auto consume = [&](int consumer) {
    const int warp = warp_id() % 4;
    Slots slots(shared.slots[consumer], shared.slot_rings[consumer]);
    TileWriter writer(shared.staging[consumer], consumer, warp);
    grid.for_each_tile(consumer, [&](int tile) {
      const PairRun run = grid.run(tile, warp);
      Back work{weights, slots, packed, warp, {grid.has(run, 0), grid.has(run, 1)}};
      if constexpr (kProjectsGate)
        take_normalised(work.z, slots, warp, work.is_real, work.header().epsilon);
      if constexpr (!kGatesAfter) work.take_gate_before();
      work.take_t(units + i64{run.sample} * HIDDEN);
#pragma unroll 1
      for (int first = 0; first < DIM; first += kPanel) work.put_columns(writer, y, run, first);
    });
    writer.finish();
  };
  Block::run<CONSUMERS + 1>(produce, consume);
}

}  // namespace hone::trimul_op
