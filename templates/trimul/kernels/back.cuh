// TriMul's back: the layer norm of t, the output gate and the output projection.
//
//   planes  t as [HIDDEN, samples, padded pairs] PLANE, scaled as layout.hpp says
//   units   [samples, HIDDEN], what 1 stands for in each of those planes
//   gains   of their rows and columns, as in faint_lines.cuh
//   gates   as the front left them. With GATE_STAGES it works them out from x instead
//   y       [samples, n, n, DIM] TYPE, of which it writes a window. With RESIDUAL, x is added
//
// Tiles are owned as in the front. A warpgroup reads its tile of t into registers, which transposes
// it, and at once asks for the next. It then multiplies by the packed weights, CHUNK columns of y
// at a time. With PREFETCH it also asks for what the next tile's gate needs in L2.
//
// Constants: as in projection.cuh; PIPELINE, GROUPS, STAGES and READING, as in the front; those
// above.
#include "trimul/kernels/faint_lines.cuh"
#include "trimul/kernels/output_gate.cuh"
#include "trimul/kernels/planes.cuh"

namespace hone::trimul_op {

constexpr Pipeline kPipeline = Pipeline::PIPELINE;
constexpr BackLayout kLayout{kPacking, STAGES, GATE_STAGES, GROUPS};
constexpr WeightStream kStream = kLayout.stream();
constexpr int kThreads = GROUPS * kWarpgroupThreads;
constexpr int kSteps = kForm.hidden_steps();
constexpr int kChannelPairs = kLayout.padded_hidden() / 2;

using Reader = PlaneReader<kPipeline, PLANE, GROUPS>;
using HiddenRows = HeldRows<kSteps, PARTS>;
/// A recomputed gate stays in floats if they fit beside x, t, the accumulator and some addresses.
constexpr int kRegisters = GROUPS > 2 ? 512 / GROUPS : 255;
constexpr bool kHasRoom = GATE_STAGES > 0 && (DIM + HIDDEN) / 4 + CHUNK + 40 <= kRegisters;
using ChunkGate = HeldRows<kChunkSteps, kHasRoom || PARTS == 2 ? 2 : 1>;
#if GATE_STAGES > 0
using Gate = RecomputedGate<kLayout.gate_stream(), kPipeline, Input::READING, GROUPS>;
#else
using Gate = StoredGate<GROUPS>;
#endif

/// Indexed by half the channel, since each word of a fragment holds two.
struct ChannelTables {
  float2 weight[kChannelPairs];
  float2 bias[kChannelPairs];
  float2 units[GROUPS][kChannelPairs];  ///< For the sample that a warpgroup is at.
};

/// What turns two neighbouring accumulators into the output projection.
struct alignas(16) OutputPair {
  float2 unit;
  float2 bias;
};

__device__ __forceinline__ void fill_tables(ChannelTables& tables, float* gate_biases,
                                            OutputPair* outputs, const u8* packed) {
  constexpr int kBiases = kPacking.bias_offset(kPacking.first_gate_chunk());
  constexpr int kUnits = kPacking.unit_offset();
  const auto& header = *reinterpret_cast<const PackedHeader*>(packed);
  const auto* of_gate = reinterpret_cast<const float*>(packed + kBiases);
  for (int pair = thread_id(); pair < kMaxDim / 2; pair += kThreads) {
    const auto two = [&](const float* values) {
      return float2{values[2 * pair], values[2 * pair + 1]};
    };
    const float2 none{0, 0};
    const float2 gate = 2 * pair < kLayout.gate_rows() ? two(of_gate) : none;
    const bool is_hidden = 2 * pair < HIDDEN;
    const bool is_output = 2 * pair < kStream.rows();
    const float2 weight = is_hidden ? two(header.norm_weight) : none;
    const float2 bias = is_hidden ? two(header.norm_bias) : none;
    OutputPair output{};
    if (is_output)
      output = {two(reinterpret_cast<const float*>(packed + kUnits)),
                two(of_gate + kLayout.gate_rows())};
    // A NaN in a gate's weights shows in its bias. Sigmoid may lose it, so a factor takes it on.
    const auto with_nans = [&](float2 factors) {
      return float2{isnan(gate.x) ? gate.x : factors.x, isnan(gate.y) ? gate.y : factors.y};
    };
    if (2 * pair < kLayout.gate_rows()) reinterpret_cast<float2*>(gate_biases)[pair] = gate;
    if (is_hidden) {
      tables.weight[pair] = GATES_AFTER != 0 ? weight : with_nans(weight);
      tables.bias[pair] = bias;
    }
    if (is_output)
      outputs[pair] = {GATES_AFTER != 0 ? with_nans(output.unit) : output.unit, output.bias};
  }
}

/// A warpgroup reads a sample's units of t.
__device__ __forceinline__ void load_units(float2* table, const float2* units, int sample) {
  static_assert(kMaxHidden / 2 <= kWarpgroupThreads);
  const int pair = thread_id() % kWarpgroupThreads;
  if (pair < HIDDEN / 2) table[pair] = units[i64{sample} * (HIDDEN / 2) + pair];
}

/// Puts LayerNorm(t) into `rows`. If the gate comes before, it is times the gate that they held,
/// and may be too small for fp16. So it is scaled, and `row_units` says what 1 stands for.
__device__ __forceinline__ void normalise(HiddenRows& rows, const Reader::Values& t,
                                          float (&row_units)[2], const ChannelTables& tables,
                                          const float2* units, const float (&epsilons)[2]) {
  constexpr int kOctets = HIDDEN / 8;
  const int lane = lane_id();
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float pivot = __shfl_sync(kAllLanes, t(0, half).x * units[0].x, lane / 4 * 4);
    float2 deviations[kOctets];
#pragma unroll
    for (int octet = 0; octet < kOctets; ++octet) {
      const float2 scaled = t(octet, half);
      const float2 unit = units[4 * octet + lane % 4];
      deviations[octet] = {fmaf(scaled.x, unit.x, -pivot), fmaf(scaled.y, unit.y, -pivot)};
    }
    const auto for_each = [&](auto visit) {
#pragma unroll
      for (const float2 pair : deviations) {
        visit(pair.x);
        visit(pair.y);
      }
    };
    const RowNorm norm = RowNorm::of<PARTS>(for_each, HIDDEN, epsilons[half]);
    float2 values[kOctets];
    float largest = 1e-30F;
#pragma unroll
    for (int octet = 0; octet < kOctets; ++octet) {
      const float2 gate =
          GATES_AFTER != 0 ? float2{1, 1} : held_gates(rows, octet / 2, octet % 2 * 2 + half);
      const float2 weight = tables.weight[4 * octet + lane % 4];
      const float2 bias = tables.bias[4 * octet + lane % 4];
      values[octet] = {fmaf(norm(deviations[octet].x), weight.x, bias.x) * gate.x,
                       fmaf(norm(deviations[octet].y), weight.y, bias.y) * gate.y};
      largest = fmaxf(largest, fmaxf(fabsf(values[octet].x), fabsf(values[octet].y)));
    }
    row_units[half] = GATES_AFTER != 0 ? 1 : max_over_lanes<4>(largest) / kPlaneBound;
    const float scale = GATES_AFTER != 0 ? 1 : fast_reciprocal(row_units[half]);
#pragma unroll
    for (int octet = 0; octet < kOctets; ++octet)
      rows.put(octet / 2, octet % 2 * 2 + half, {values[octet].x * scale, values[octet].y * scale});
    if (kOctets % 2 != 0) rows.put(kSteps - 1, 2 + half, {0, 0});
  }
}

template <class Weights>
__device__ __forceinline__ void project_output(ChunkAccumulator& acc, const OutputPair* outputs,
                                               HiddenRows& rows, const float (&row_units)[2],
                                               Weights& ring) {
#pragma unroll
  for (int i = 0; i < CHUNK / 2; ++i) acc[i / 4][i % 4] = 0;
  multiply_chunk(acc, rows, ring);
#pragma unroll
  for (int tile = 0; tile < CHUNK / 8; ++tile) {
    const OutputPair output = outputs[4 * tile + lane_id() % 4];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float* pair = acc[tile] + 2 * half;
      pair[0] = fmaf(pair[0] * row_units[half], output.unit.x, output.bias.x);
      pair[1] = fmaf(pair[1] * row_units[half], output.unit.y, output.bias.y);
    }
  }
}

__device__ __forceinline__ void store_output(Activation* y, const Activation* x, const Tile& tile,
                                             int chunk, const ChunkAccumulator& acc,
                                             const ChunkGate& gate) {
  const int first_column = chunk * CHUNK + lane_id() % 4 * kRun;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    if (!tile.exists || !tile.is_real(half)) continue;
    const i64 start = tile.index(tile.j(half)) * DIM + first_column;
    const auto is_inside = [&](int span) {
      return DIM % CHUNK == 0 || first_column + span * kSpan < DIM;
    };
    Run residuals[CHUNK / kSpan] = {};
#pragma unroll
    for (int span = 0; span < CHUNK / kSpan; ++span) {
      if (RESIDUAL != 0 && is_inside(span))
        residuals[span] = load_once(reinterpret_cast<const Run*>(x + start + span * kSpan));
    }
#pragma unroll
    for (int span = 0; span < CHUNK / kSpan; ++span) {
      const auto output = [&](int i) {
        const int step = span * kSpanSteps + i / 4;
        const int word = i / 2 % 2 * 2 + half;
        const float2 pair = pair_of(acc, step, word);
        const float2 gates = GATES_AFTER != 0 ? held_gates(gate, step, word) : float2{1, 1};
        const float update = i % 2 == 0 ? pair.x * gates.x : pair.y * gates.y;
        return RESIDUAL != 0 ? residuals[span](i) + update : update;
      };
      if (is_inside(span)) Run::of(output).store(y + start + span * kSpan);
    }
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    trimul_back(const __grid_constant__ Reader::Source planes, Activation* y, const Fragment* gates,
                const Activation* x, const u8* packed, const float2* units, const float* row_gains,
                const float* column_gains, int n, int samples, int rows, int columns, int pitch) {
  constexpr int kGateWeights = kPacking.weight_offset(kPacking.first_gate_chunk());
  constexpr int kOutWeights = kPacking.weight_offset(kPacking.first_out_chunk());
  u8* shared = dynamic_shared();
  const Window window{n, samples, rows, columns, pitch};
  const TileWalk<GROUPS> walk(window);
  const int passes = walk.passes();
  auto* tile_barriers = reinterpret_cast<Mbarrier*>(shared + kLayout.tile_barrier_offset());
  Reader reader(planes, shared + kLayout.tile_offset() + walk.warpgroup() * kLayout.tile_bytes(),
                tile_barriers[walk.warpgroup()], walk);
  wait_for_previous_kernel();
  reader.request(0);

  const float epsilon = reinterpret_cast<const PackedHeader*>(packed)->epsilon;
  auto& tables = *reinterpret_cast<ChannelTables*>(shared + kLayout.table_offset());
  auto* biases = reinterpret_cast<float*>(shared + kLayout.bias_offset());
  auto* outputs = reinterpret_cast<OutputPair*>(shared + kLayout.output_offset());
  float2* const own_units = tables.units[walk.warpgroup()];
  int sample = walk.tile(0).sample;
  load_units(own_units, units, sample);
  fill_tables(tables, biases, outputs, packed);
  constexpr int kFirstGateChunk = kPacking.first_gate_chunk();
  load_row_units<kLayout.gate_rows(), kThreads>(biases, packed, kFirstGateChunk);
  Gate gate({gates, x, packed + kGateWeights, biases, shared + kLayout.gate_ring_offset(),
             shared + kLayout.gate_barrier_offset(), epsilon},
            walk);
  WeightRing<kStream, kPipeline, kThreads> ring(shared, shared + kLayout.barrier_offset(),
                                                packed + kOutWeights, passes);

  for (int pass = 0; pass < passes; ++pass) {
    const Tile tile = walk.tile(pass);
    auto opened = gate.open(pass);
    HiddenRows hidden;
    if constexpr (GATES_AFTER == 0) {
#pragma unroll
      for (int chunk = 0; chunk < kPacking.gate_chunks(); ++chunk)
        gate.get(hidden, chunk * kChunkSteps, opened, chunk);
    }
    const Reader::Values t = reader.read(pass);
    if (pass + 1 < passes) {
      reader.request(pass + 1);
      if (PREFETCH > 0) gate.prefetch(pass + 1);
    }
    if (tile.sample != sample) {
      sample = tile.sample;
      sync_warpgroup(walk.warpgroup());
      load_units(own_units, units, sample);
      sync_warpgroup(walk.warpgroup());
    }
    const auto epsilon_at = [&](int half) {
      return epsilon_of_t(epsilon, row_gains[sample * n + min(tile.i, rows - 1)],
                          column_gains[sample * n + min(tile.j(half), columns - 1)]);
    };
    float row_units[2];
    normalise(hidden, t, row_units, tables, own_units, {epsilon_at(0), epsilon_at(1)});

#pragma unroll 1
    for (int chunk = 0; chunk < kStream.chunks; ++chunk) {
      ChunkGate chunk_gate;
      if constexpr (GATES_AFTER != 0) gate.get(chunk_gate, 0, opened, chunk);
      ChunkAccumulator acc;
      project_output(acc, outputs + chunk * (CHUNK / 2), hidden, row_units, ring);
      store_output(y, x, tile, chunk, acc, chunk_gate);
    }
  }
}

}  // namespace hone::trimul_op
