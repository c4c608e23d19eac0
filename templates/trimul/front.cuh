// TriMul's front: the layer norm of x, all five projections, the gates and the mask.
//
//   x       [batch, n, n, DIM] fp32, read once if HOLD_INPUT
//   planes  [a and b, batch, HIDDEN, padded pairs] PLANE, zero in the padding
//   gates   the output gate's sigmoid in fp16, as fragments (TileWalk::gate_index)
//
// The kernel is persistent. Each of its GROUPS groups owns a tile of 64 pairs at a time, and each
// warp 16 of those. It multiplies them by the packed weights, CHUNK rows at a time, which the
// whole block takes from one ring of STAGES x STAGE_SLABS slabs. PREFETCH chunks before the end of
// a tile, it asks for the next tile's x in L2.
#include "trimul/input_rows.cuh"
#include "trimul/planes.cuh"

namespace hone::trimul_op {

constexpr Pipeline kPipeline = Pipeline::PIPELINE;
constexpr FrontLayout kLayout{.dim = DIM,
                              .hidden = HIDDEN,
                              .chunk_rows = CHUNK,
                              .max_stages = STAGES,
                              .groups = GROUPS,
                              .stage_slabs = STAGE_SLABS};
constexpr SlabStream kStream = kLayout.stream();
constexpr int kThreads = GROUPS * kGroupThreads;
constexpr int kSideChunks = kLayout.side_chunks();
constexpr int kChunkChannels = kLayout.chunk_channels();
constexpr int kGateSteps = pieces(HIDDEN, kStepDepth);

using Sums = Accumulator<CHUNK>;
using Writer = PlaneWriter<kPipeline, HIDDEN, kChunkChannels, GROUPS>;

__device__ __forceinline__ void start_from_bias(Sums& sums, const float* chunk_bias) {
  const auto* pairs = reinterpret_cast<const float2*>(chunk_bias) + lane_id() % 4;
#pragma unroll
  for (int tile = 0; tile < CHUNK / 8; ++tile) {
    const float2 bias = pairs[4 * tile];
    sums[tile][0] = sums[tile][2] = bias.x;
    sums[tile][1] = sums[tile][3] = bias.y;
  }
}

// The packed weights carry the halves in sigmoid(g) = (1 + tanh(g / 2)) / 2.
__device__ __forceinline__ float gated(float half_value, float half_gate) {
  return fmaf(half_value, fast_tanh(half_gate), half_value);
}

__device__ __forceinline__ void stage_side(Writer& writer, const Sums& sums,
                                           const float (&mask)[2]) {
#pragma unroll
  for (int step = 0; step < kChunkChannels / kStepDepth; ++step) {
    Fragment fragment;
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const int half = word % 2;
      const float* values = sums[4 * step + word / 2 * 2] + 2 * half;
      const float* gates = sums[4 * step + word / 2 * 2 + 1] + 2 * half;
      fragment.words[word] = pack<PLANE>(gated(values[0], gates[0]) * mask[half],
                                         gated(values[1], gates[1]) * mask[half]);
    }
    writer.stage(step, fragment);
  }
}

__device__ __forceinline__ void store_gate(Fragment* warp_gates, int gate_chunk, const Sums& sums) {
#pragma unroll
  for (int step = 0; step < CHUNK / kStepDepth; ++step) {
    const int gate_step = gate_chunk * (CHUNK / kStepDepth) + step;
    if (HIDDEN % CHUNK != 0 && gate_step >= kGateSteps) break;
    Fragment fragment;
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const float* gates = sums[2 * step + word / 2] + word % 2 * 2;
      fragment.words[word] = pack<f16>(gated(0.5F, gates[0]), gated(0.5F, gates[1]));
    }
    warp_gates[gate_step * 32 + lane_id()] = fragment;
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    trimul_front(const __grid_constant__ Planes<kPipeline> planes, Fragment* gates, const float* x,
                 const float* mask, const u8* weights, const float* biases, const Ranges* ranges,
                 int batch, int n) {
  u8* shared = dynamic_shared();
  const TileWalk<GROUPS> walk(batch, n);
  const int passes = walk.passes();
  if (PREFETCH > 0) prefetch_input<DIM>(x, walk.tile(0));
  wait_for_previous_kernel();

  auto* bias = reinterpret_cast<float*>(shared + kLayout.bias_offset());
  for (int row = thread_id(); row < kStream.rows(); row += kThreads) bias[row] = biases[row];
  const float mask_scale = 1 / largest_mask(ranges);
  SlabRing<kStream, kPipeline, kThreads> ring(shared, shared + kLayout.barrier_offset(), weights,
                                              passes);
  Writer writer(
      planes, shared + kLayout.staging_offset() + walk.group() * 2 * kLayout.staging_bytes(), walk);

  for (int pass = 0; pass < passes; ++pass) {
    const Tile tile = walk.tile(pass);
    float row_mask[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float value = mask == nullptr ? 1 : mask[tile.index(tile.j(half))];
      row_mask[half] = tile.is_real(half) ? value * mask_scale : 0;
    }
    auto rows = read_input<DIM, HOLD_INPUT>(x, tile);

#pragma unroll 1
    for (int chunk = 0; chunk < kStream.chunks; ++chunk) {
      if (PREFETCH > 0 && chunk == max(kStream.chunks - PREFETCH, 0)) {
        prefetch_input<DIM>(x, walk.tile(pass + 1));
      }
      Sums sums;
      start_from_bias(sums, bias + chunk * CHUNK);
      multiply_chunk(sums, rows, ring);
      if (!tile.exists) continue;

      if (chunk < 2 * kSideChunks) {
        stage_side(writer, sums, row_mask);
        writer.flush({.stack = chunk / kSideChunks * batch + tile.sample,
                      .first_channel = chunk % kSideChunks * kChunkChannels,
                      .offset = tile.offset});
      } else {
        store_gate(gates + walk.gate_index(tile, kGateSteps), chunk - 2 * kSideChunks, sums);
      }
    }
  }
  writer.finish();
}

}  // namespace hone::trimul_op
