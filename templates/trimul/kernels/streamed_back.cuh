// TriMul's back on sm_90a, for widths that are multiples of 64. It computes what back.cuh does.
//
//   y, x    rows, as pair_stream.cuh describes them. With RESIDUAL, x is added
//   planes  t, and `units` [samples, HIDDEN], what 1 stands for in each of its planes
//   gains   of its rows and columns, as in faint_lines.cuh
//   gates   with STORES_GATE, as streamed_front.cuh left them. Otherwise it works them out from x
//
// Roles and tiles are as in streamed_front.cuh. It makes 64 columns of y at a time.
//
// Constants: as in weight_queue.cuh; PLANE, RESIDUAL, STORES_GATE and STAGES.
#include "trimul/kernels/faint_lines.cuh"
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
constexpr int kGateWidth = kForm.gate_width();
constexpr int kTableBytes = back_table_bytes(kForm, CONSUMERS);

using GateChunk = SharedTile<f16, kPanel, DIM>;
using OutChunk = SharedTile<f16, kPanel, HIDDEN>;
using Weights = WeightQueue<SharedTile<f16, kPanel, kColumns>, kGateChunks + DIM / kPanel, STAGES>;
constexpr int kSlots =
    StreamLayout{CONSUMERS, Weights::kStages, kColumns, STAGING, 0, kTableBytes}.slots();
using Slots = Queue<Slot, kSlots>;

/// With the gate after, the weight and bias of t's norm are folded into the output projection.
struct Tables {
  /// These three lie together in the packed weights too.
  float of_rows[kGateWidth + 2 * DIM];
  float norm[2][kGatesAfter ? 4 : HIDDEN];

  __device__ __forceinline__ const float* gate_biases() const { return of_rows; }
  __device__ __forceinline__ const float* out_biases() const { return of_rows + kGateWidth; }
  __device__ __forceinline__ const float* out_units() const { return out_biases() + DIM; }
};

struct Shared {
  Weights::Stages weights;
  Slot slots[CONSUMERS][kSlots];
  Slot staging[CONSUMERS][STAGING];
  Tables tables;
  float units[CONSUMERS][HIDDEN];
  Weights::Barriers weight_ring;
  Ring<kSlots> slot_rings[CONSUMERS];
};

/// Writes 64 columns of a warp's rows of y. It fills all its staging tiles before it stores any,
/// since DRAM is faster when neighbouring lines arrive together.
template <class Value>
__device__ __forceinline__ void put_rows(Slot (&staging)[STAGING], const TensorMap& y, PairRun run,
                                         int warp, int first_column, Value value) {
#pragma unroll
  for (int octet = 0; octet < kPanelOctets; octet += kSlotColumns / 8) {
    const int column = first_column + 8 * octet;
    const int tile = column / kSlotColumns % STAGING;
    if (tile == 0 && lane_id() == 0) wait_for_store_reads<0>();
    __syncwarp();
    stage_rows(staging[tile], warp, octet, value);
    if (tile + 1 < STAGING && column + kSlotColumns < DIM) continue;
    fence_shared_for_async();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < STAGING; ++i) {
      if (lane_id() == 0 && i <= tile) {
        tensor_store<Eviction::first>(y, column - (tile - i) * kSlotColumns, run.j, run.line,
                                      &staging[i].rows<kWarpRows>(warp));
      }
    }
  }
}

/// One warp's work on one tile.
struct Back {
  Weights& weights;
  Slots& slots;
  const Tables& tables;
  int warp;
  bool is_real[2];

  int chunks_taken = 0;
  RegisterTile<f16, DIM / kStepK> z = {};
  /// The left operand of the output projection, and what 1 stands for in each of its rows.
  RegisterTile<f16, HIDDEN / kStepK> hidden = {};
  float row_units[2] = {1, 1};
  /// For a gate before: its sums without their bias.
  Panel<f16> gate_sums[HIDDEN / kPanel] = {};

  __device__ __forceinline__ void take_gate_before() {
#pragma unroll
    for (Panel<f16>& sums : gate_sums) {
      if constexpr (kProjectsGate) {
        Accumulator<kPanel> acc = {};
        start_product(acc, z, weights.take<GateChunk>(chunks_taken++));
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

  __device__ __forceinline__ void take_t(const float* units, const float (&epsilons)[2]) {
    Panel<PLANE> panels[HIDDEN / kPanel];
#pragma unroll
    for (Panel<PLANE>& panel : panels) panel = take_planes<PLANE>(slots, warp);
    const auto t = [&](int octet, int i) {
      return panels[octet / kPanelOctets](octet % kPanelOctets, i) * channel_value(units, octet, i);
    };
    if constexpr (kGatesAfter) {
      normalise(hidden, is_real, epsilons, -0.0F, t);
    } else {
      normalise_and_gate(t, epsilons);
    }
  }

  /// Behind a gate the norm of t may be too small for fp16, so each row is scaled.
  template <class Value>
  __device__ __forceinline__ void normalise_and_gate(Value t, const float (&epsilons)[2]) {
    PairNorm norm;
    const auto value = [&](int octet, int i) {
      const float normed = fmaf(norm(t(octet, i), i), channel_value(tables.norm[0], octet, i),
                                channel_value(tables.norm[1], octet, i));
      const float sum = gate_sums[octet / kPanelOctets](octet % kPanelOctets, i);
      return normed * sigmoid_of_scaled(sum + channel_value(tables.gate_biases(), octet, i));
    };
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      norm.measure<HIDDEN>(half, is_real[half], epsilons[half], t);
      float values[HIDDEN / 4];
      float largest = 1e-30F;
#pragma unroll
      for (int i = 0; i < HIDDEN / 4; ++i) {
        values[i] = value(i / 2, 2 * half + i % 2);
        largest = fmaxf(largest, fabsf(values[i]));
      }
      row_units[half] = max_over_lanes<4>(largest) / kPlaneBound;
      const float scale = fast_reciprocal(row_units[half]);
      put_row(hidden, half, [&](int octet, int i) { return values[2 * octet + i % 2] * scale; });
    }
  }

  __device__ __forceinline__ void put_columns(Slot (&staging)[STAGING], const TensorMap& y,
                                              PairRun run, int first) {
    constexpr bool kProjectsBoth = kGatesAfter && kProjectsGate;
    Accumulator<kPanel> gate;
    Accumulator<kPanel> out = {};
    if constexpr (kProjectsBoth) {
      start_at(gate, tables.gate_biases() + first);
      // Zeroed any later, it would make the compiler wait for the gate's product.
      pin_registers(out);
      start_product(gate, z, weights.take<GateChunk>(chunks_taken++));
    }
    start_product(out, hidden, weights.take<OutChunk>(chunks_taken++));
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
            kProjectsGate
                ? gate[i / 4][i % 4]
                : stored(i / 4, i % 4) + channel_value(tables.gate_biases() + first, i / 4, i % 4));
      }
    }
    wait_for_products(out);
    weights.release();
    const Panel<Activation> x = RESIDUAL != 0 ? take_rows(slots, warp) : Panel<Activation>{};
    put_rows(staging, y, run, warp, first, [&](int octet, int i) {
      float update = fmaf(out[octet][i] * row_units[i / 2],
                          channel_value(tables.out_units() + first, octet, i),
                          channel_value(tables.out_biases() + first, octet, i));
      if constexpr (kGatesAfter) update *= openings[octet][i];
      return RESIDUAL != 0 ? x(octet, i) + update : update;
    });
  }
};

__device__ __forceinline__ void push_weights(Weights& weights, const TensorMap& packed) {
  const auto push_gate = [&](int chunk) {
    weights.push<DIM / kTileK>(packed, kGateWeights + chunk * kPanel * DIM * 2);
  };
#pragma unroll 1
  for (int chunk = 0; chunk < kGateChunks && !kGatesAfter; ++chunk) push_gate(chunk);
#pragma unroll 1
  for (int chunk = 0; chunk < DIM / kPanel; ++chunk) {
    if (kGatesAfter && kProjectsGate) push_gate(chunk);
    weights.push<HIDDEN / kTileK>(packed, kOutWeights + chunk * kPanel * HIDDEN * 2);
  }
}

extern "C" __global__ void __launch_bounds__(Block::kThreads, 1)
    trimul_streamed_back(const __grid_constant__ TensorMap y,
                         const __grid_constant__ TensorMap planes,
                         const __grid_constant__ TensorMap gates,
                         const __grid_constant__ TensorMap x,
                         const __grid_constant__ TensorMap packed_map, const u8* packed,
                         const float* units, const float* row_gains, const float* column_gains,
                         int n, int samples, int rows, int columns, int pitch) {
  auto& shared = dynamic_shared_as<Shared>();
  const PairGrid grid{{n, samples, rows, columns, pitch}};
  Weights weights(shared.weights, shared.weight_ring);
  prefetch_maps(y, planes, x, packed_map);
  // The front saw the packed weights before it let later kernels start. All else that they wrote
  // is read after t is.
  const auto& header = *reinterpret_cast<const PackedHeader*>(packed);
  const float epsilon = header.epsilon;
  copy_table(shared.tables.of_rows, packed + kGateBiases, thread_id(), Block::kThreads);
  if constexpr (!kGatesAfter) {
    copy_table(shared.tables.norm[0], header.norm_weight, thread_id(), Block::kThreads);
    copy_table(shared.tables.norm[1], header.norm_bias, thread_id(), Block::kThreads);
  }
  for (Ring<kSlots>& ring : shared.slot_rings) ring.init(1, 4);
  shared.weight_ring.init(1, Block::kConsumerWarps);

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
    int sample = -1;
    grid.for_each_tile(consumer, [&](int tile) {
      const PairRun run = grid.run(tile, warp);
      Back work{weights, slots, shared.tables, warp, {grid.has(run, 0), grid.has(run, 1)}};
      if constexpr (kProjectsGate) take_normalised(work.z, slots, warp, work.is_real, epsilon);
      if constexpr (!kGatesAfter) work.take_gate_before();
      // No tile has two samples.
      if (run.sample != sample) {
        sample = run.sample;
        wait_for_previous_kernel();
        sync_warpgroup(consumer);
        copy_table(shared.units[consumer], units + i64{sample} * HIDDEN,
                   thread_id() % kWarpgroupThreads, kWarpgroupThreads);
        sync_warpgroup(consumer);
      }
      float epsilons[2] = {};
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        if (work.is_real[half])
          epsilons[half] = epsilon_of_t(epsilon, row_gains[run.line],
                                        column_gains[sample * n + run.column(half)]);
      }
      work.take_t(shared.units[consumer], epsilons);
#pragma unroll 1
      for (int first = 0; first < DIM; first += kPanel)
        work.put_columns(shared.staging[consumer], y, run, first);
    });
    // Shared memory must outlive the stores that read it.
    if (lane_id() == 0) wait_for_store_reads<0>();
  };
  Block::run<CONSUMERS + 1>(produce, consume);
}

}  // namespace hone::trimul_op
