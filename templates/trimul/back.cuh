// TriMul's back: the layer norm of t, the output gate and the output projection.
//
//   planes  t as [samples, HIDDEN, padded pairs] PLANE, scaled as layout.hpp says
//   gates   as the front left them. With GATE_STAGES it works them out from x instead
//   y       [samples, n, n, DIM] TYPE, of which it writes a window. With RESIDUAL, x is added
//
// Tiles are owned as in the front. A group reads its tile of t into registers, which transposes
// it, and at once asks for the next. It then multiplies by the packed weights, CHUNK columns of y
// at a time. With PREFETCH it also asks for what the next tile's gate needs in L2.
//
// Constants: as in projection.cuh; PIPELINE, GROUPS, STAGES and READING, as in the front; those
// above.
#include "trimul/output_gate.cuh"
#include "trimul/planes.cuh"

namespace hone::trimul_op {

constexpr Pipeline kPipeline = Pipeline::PIPELINE;
constexpr BackLayout kLayout{kPacking, STAGES, GATE_STAGES, GROUPS};
constexpr SlabStream kStream = kLayout.stream();
constexpr int kThreads = GROUPS * kGroupThreads;
constexpr int kSteps = kForm.hidden_steps();
constexpr int kChannelPairs = kLayout.padded_hidden() / 2;

using Reader = PlaneReader<kPipeline, PLANE, GROUPS>;
using HiddenRows = HeldRows<kSteps, PARTS>;
using ChunkGate = HeldRows<kChunkSteps, PARTS>;
#if GATE_STAGES > 0
using Gate = RecomputedGate<kLayout.gate_stream(), kPipeline, Input::READING, GROUPS>;
#else
using Gate = StoredGate<GROUPS>;
#endif

/// Indexed by half the channel, since each word of a fragment holds two.
struct ChannelTables {
  float2 unscale[kChannelPairs];
  float2 weight[kChannelPairs];
  float2 bias[kChannelPairs];
};

__device__ __forceinline__ void fill_tables(ChannelTables& tables, const PackedHeader& header,
                                            const float* mask_parts, int n) {
  const float unit = largest_mask(mask_parts) / kPlaneBound;
  const auto unscale = [&](int channel) {
    return (header.bound[0][channel] * unit) * (header.bound[1][channel] * unit) *
           static_cast<float>(n);
  };
  for (int pair = thread_id(); pair < HIDDEN / 2; pair += kThreads) {
    const int channel = 2 * pair;
    tables.unscale[pair] = {unscale(channel), unscale(channel + 1)};
    tables.weight[pair] = {header.norm_weight[channel], header.norm_weight[channel + 1]};
    tables.bias[pair] = {header.norm_bias[channel], header.norm_bias[channel + 1]};
  }
}

/// Puts LayerNorm(t) into `rows`. If the gate comes before, it is times the gate that they held.
__device__ __forceinline__ void normalise(HiddenRows& rows, const Reader::Values& t,
                                          const ChannelTables& tables, float epsilon) {
  constexpr int kOctets = HIDDEN / 8;
  const int lane = lane_id();
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float pivot = __shfl_sync(kAllLanes, t(0, half).x * tables.unscale[0].x, lane / 4 * 4);
    float2 deviations[kOctets];
#pragma unroll
    for (int octet = 0; octet < kOctets; ++octet) {
      const float2 scaled = t(octet, half);
      const float2 unscale = tables.unscale[4 * octet + lane % 4];
      deviations[octet] = {fmaf(scaled.x, unscale.x, -pivot), fmaf(scaled.y, unscale.y, -pivot)};
    }
    const auto for_each = [&](auto visit) {
#pragma unroll
      for (const float2 pair : deviations) {
        visit(pair.x);
        visit(pair.y);
      }
    };
    const RowNorm norm = RowNorm::of<PARTS>(for_each, HIDDEN, epsilon);
#pragma unroll
    for (int octet = 0; octet < kOctets; ++octet) {
      const int word = octet % 2 * 2 + half;
      const float2 gate = GATES_AFTER != 0 ? float2{1, 1} : rows.get(octet / 2, word);
      const float2 weight = tables.weight[4 * octet + lane % 4];
      const float2 bias = tables.bias[4 * octet + lane % 4];
      rows.put(octet / 2, word,
               {fmaf(norm(deviations[octet].x), weight.x, bias.x) * gate.x,
                fmaf(norm(deviations[octet].y), weight.y, bias.y) * gate.y});
    }
    if (kOctets % 2 != 0) rows.put(kSteps - 1, 2 + half, {0, 0});
  }
}

__device__ __forceinline__ void store_output(Activation* y, const Activation* x, const Tile& tile,
                                             int chunk, const Sums& sums, const ChunkGate& gate) {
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
        const float2 pair = pair_of(sums, step, word);
        const float2 gates = GATES_AFTER != 0 ? gate.get(step, word) : float2{1, 1};
        const float update = i % 2 == 0 ? pair.x * gates.x : pair.y * gates.y;
        return RESIDUAL != 0 ? residuals[span](i) + update : update;
      };
      if (is_inside(span)) Run::of(output).store(y + start + span * kSpan);
    }
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    trimul_back(const __grid_constant__ Reader::Source planes, Activation* y, const Fragment* gates,
                const Activation* x, const u8* packed, const float* mask_parts, int n, int samples,
                int rows, int columns, int pitch) {
  constexpr int kGateWeights = kPacking.weight_offset(kPacking.first_gate_chunk());
  constexpr int kOutWeights = kPacking.weight_offset(kPacking.first_out_chunk());
  constexpr int kBiases = kPacking.bias_offset(kPacking.first_gate_chunk());
  u8* shared = dynamic_shared();
  const Window window{n, samples, rows, columns, pitch};
  const TileWalk<GROUPS> walk(window);
  const int passes = walk.passes();
  auto* tile_barriers = reinterpret_cast<Mbarrier*>(shared + kLayout.tile_barrier_offset());
  Reader reader(planes, shared + kLayout.tile_offset() + walk.group() * kLayout.tile_bytes(),
                tile_barriers[walk.group()], walk);
  wait_for_previous_kernel();
  reader.request(0);

  const auto& header = *reinterpret_cast<const PackedHeader*>(packed);
  const float epsilon = header.epsilon;
  auto& tables = *reinterpret_cast<ChannelTables*>(shared + kLayout.table_offset());
  fill_tables(tables, header, mask_parts, n);
  auto* biases = reinterpret_cast<float*>(shared + kLayout.bias_offset());
  for (int row = thread_id(); row < kLayout.bias_count(); row += kThreads)
    biases[row] = reinterpret_cast<const float*>(packed + kBiases)[row];
  Gate gate({gates, x, packed + kGateWeights, biases, shared + kLayout.gate_ring_offset(),
             shared + kLayout.gate_barrier_offset(), epsilon},
            walk);
  SlabRing<kStream, kPipeline, kThreads> ring(shared, shared + kLayout.barrier_offset(),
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
    normalise(hidden, t, tables, epsilon);

#pragma unroll 1
    for (int chunk = 0; chunk < kStream.chunks; ++chunk) {
      ChunkGate chunk_gate;
      if constexpr (GATES_AFTER != 0) gate.get(chunk_gate, 0, opened, chunk);
      Sums sums;
      project(sums, biases + (kPacking.gate_chunks() + chunk) * CHUNK, hidden, ring);
      store_output(y, x, tile, chunk, sums, chunk_gate);
    }
  }
}

}  // namespace hone::trimul_op
