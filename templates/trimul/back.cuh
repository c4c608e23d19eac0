// TriMul's back: the layer norm of t, the output gate and the output projection.
//
//   planes  t as [batch, HIDDEN, padded pairs] PLANE, scaled as layout.hpp says
//   gates   as the front left them
//   y       [batch, n, n, DIM] fp32
//
// Tiles are owned as in the front. A group reads its tile of t into registers, which transposes
// it, and at once asks for the next. It then multiplies by the packed weights, CHUNK columns of y
// at a time. With PREFETCH it also asks for the next tile's gates in L2.
#include "common/chunk_product.cuh"
#include "common/row_norm.cuh"
#include "trimul/planes.cuh"

namespace hone::trimul_op {

constexpr Pipeline kPipeline = Pipeline::PIPELINE;
constexpr BackLayout kLayout{
    .dim = DIM, .hidden = HIDDEN, .chunk_rows = CHUNK, .max_stages = STAGES, .groups = GROUPS};
constexpr SlabStream kStream = kLayout.stream();
constexpr int kThreads = GROUPS * kGroupThreads;
constexpr int kSteps = kStream.steps();
constexpr int kChannelPairs = kLayout.padded_hidden() / 2;

/// Indexed by half the channel, since each word of a fragment holds two.
struct ChannelTables {
  float2 unscale[kChannelPairs];
  float2 weight[kChannelPairs];
  float2 bias[kChannelPairs];
};

__device__ __forceinline__ void fill_tables(ChannelTables& tables, const Ranges* ranges,
                                            const float* weight, const float* bias, int n) {
  const float unit = largest_mask(ranges) / kPlaneBound;
  const auto unscale = [&](int channel) {
    return (ranges->bound[0][channel] * unit) * (ranges->bound[1][channel] * unit) *
           static_cast<float>(n);
  };
  for (int pair = thread_id(); pair < HIDDEN / 2; pair += kThreads) {
    const int channel = 2 * pair;
    tables.unscale[pair] = {unscale(channel), unscale(channel + 1)};
    tables.weight[pair] = {weight[channel], weight[channel + 1]};
    tables.bias[pair] = {bias[channel], bias[channel + 1]};
  }
}

/// Turns fragments of scaled t into fp16 fragments of LayerNorm(t) * gate.
__device__ __forceinline__ void normalise_and_gate(Fragment (&fragments)[kSteps],
                                                   const Fragment (&gates)[kSteps],
                                                   const ChannelTables& tables) {
  constexpr int kOctets = HIDDEN / 8;  // A lane has two channels of each.
  const int lane = lane_id();
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float first = unpack<PLANE>(fragments[0].words[half]).x * tables.unscale[0].x;
    const float pivot = __shfl_sync(kAllLanes, first, lane / 4 * 4);
    float2 deviations[kOctets];
    RowMoments moments;
#pragma unroll
    for (int octet = 0; octet < kOctets; ++octet) {
      const float2 t = unpack<PLANE>(fragments[octet / 2].words[octet % 2 * 2 + half]);
      const float2 unscale = tables.unscale[4 * octet + lane % 4];
      deviations[octet] = {fmaf(t.x, unscale.x, -pivot), fmaf(t.y, unscale.y, -pivot)};
      moments.add(deviations[octet].x);
      moments.add(deviations[octet].y);
    }
    const RowNorm norm = RowNorm::of(moments, HIDDEN, kEpsilon);
#pragma unroll
    for (int octet = 0; octet < kOctets; ++octet) {
      const int word = octet % 2 * 2 + half;
      const float2 gate = unpack<f16>(gates[octet / 2].words[word]);
      const float2 weight = tables.weight[4 * octet + lane % 4];
      const float2 bias = tables.bias[4 * octet + lane % 4];
      fragments[octet / 2].words[word] =
          pack<f16>(fmaf(norm(deviations[octet].x), weight.x, bias.x) * gate.x,
                    fmaf(norm(deviations[octet].y), weight.y, bias.y) * gate.y);
    }
    if (kOctets % 2 != 0) fragments[kSteps - 1].words[2 + half] = 0;
  }
}

__device__ __forceinline__ void store_output(float* y, const Tile& tile, int chunk,
                                             const Accumulator<CHUNK>& sums) {
  const int first_column = chunk * CHUNK + lane_id() % 4 * 4;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    if (!tile.exists || !tile.is_real(half)) continue;
    float* row = y + tile.index(tile.j(half)) * DIM + first_column;
#pragma unroll
    for (int step = 0; step < CHUNK / 16; ++step) {
      if (DIM % CHUNK != 0 && first_column + 16 * step >= DIM) break;
      const float* low = sums[2 * step] + 2 * half;
      const float* high = sums[2 * step + 1] + 2 * half;
      *reinterpret_cast<float4*>(row + 16 * step) = {low[0], low[1], high[0], high[1]};
    }
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    trimul_back(const __grid_constant__ Planes<kPipeline> planes, float* y, const Fragment* gates,
                const u8* weights, const float* norm_weight, const float* norm_bias,
                const Ranges* ranges, int batch, int n) {
  u8* shared = dynamic_shared();
  const TileWalk<GROUPS> walk(batch, n);
  const int passes = walk.passes();
  auto* tile_barriers = reinterpret_cast<Mbarrier*>(shared + kLayout.tile_barrier_offset());
  PlaneReader<kPipeline, HIDDEN, GROUPS> reader(
      planes, shared + kLayout.tile_offset() + walk.group() * kLayout.tile_bytes(),
      tile_barriers[walk.group()], walk);
  wait_for_previous_kernel();

  reader.request(0);
  auto& tables = *reinterpret_cast<ChannelTables*>(shared + kLayout.table_offset());
  fill_tables(tables, ranges, norm_weight, norm_bias, n);
  SlabRing<kStream, kPipeline, kThreads> ring(shared, shared + kLayout.barrier_offset(), weights,
                                              passes);

  for (int pass = 0; pass < passes; ++pass) {
    const Tile tile = walk.tile(pass);
    const Fragment* warp_gates = gates + walk.gate_index(tile, kSteps);
    Fragment gate[kSteps];
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      gate[step] = load_once(warp_gates + step * 32 + lane_id());
    }

    HeldRows<kSteps> rows;
    reader.read(pass, rows.fragments);
    if (pass + 1 < passes) {
      reader.request(pass + 1);
      if (PREFETCH > 0) {
        warp_prefetch(gates + walk.gate_index(walk.tile(pass + 1), kSteps), 32 * sizeof gate);
      }
    }
    normalise_and_gate(rows.fragments, gate, tables);

#pragma unroll 1
    for (int chunk = 0; chunk < kStream.chunks; ++chunk) {
      Accumulator<CHUNK> sums = {};
      multiply_chunk(sums, rows, ring);
      store_output(y, tile, chunk, sums);
    }
  }
}

}  // namespace hone::trimul_op
