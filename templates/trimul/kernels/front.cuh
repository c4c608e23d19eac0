// TriMul's front: the layer norm of x, the projections and gates of a and b, and the mask.
//
//   x       [samples, n, n, DIM] TYPE, of which it takes a window
//   mask    [samples, n, n] MASK, or null
//   planes  [PARTS, SIDES, HIDDEN, samples, padded pairs] PLANE, zero in the padding
//   gates   with STORES_GATE, the output gate's sigmoid as fragments (TileWalk::gate_index)
//
// The kernel is persistent. Each of its GROUPS warpgroups owns a tile of 64 pairs at a time, and
// each warp 16 of those. It multiplies them by the packed weights, CHUNK rows at a time, which the
// whole block takes from one ring of STAGES x STAGE_SLABS k-tiles. READING says when it reads x,
// and PREFETCH chunks before the end of a tile it asks for the next x in L2.
//
// Constants: as in projection.cuh; PIPELINE; those above.
#include "trimul/kernels/input_rows.cuh"
#include "trimul/kernels/planes.cuh"
#include "trimul/kernels/projection.cuh"

namespace hone::trimul_op {

constexpr Pipeline kPipeline = Pipeline::PIPELINE;
constexpr FrontLayout kLayout{kPacking, SIDES, STORES_GATE != 0, STAGES, STAGE_SLABS, GROUPS};
constexpr WeightStream kStream = kLayout.stream();
constexpr int kThreads = GROUPS * kWarpgroupThreads;
constexpr int kSideChunks = kPacking.side_chunks();
constexpr int kChunkChannels = kPacking.chunk_channels();

using Writer = PlaneWriter<kPipeline, PLANE, kChunkChannels, GROUPS>;

/// Stages one part of a chunk of a or b. What is left for the next part stays in the accumulator.
__device__ __forceinline__ void stage_side(Writer& writer, ChunkAccumulator& acc,
                                           const Sigmoid (&masked)[2], int part) {
#pragma unroll
  for (int step = 0; step < kChunkChannels / kStepK; ++step) {
    Fragment fragment;
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const int half = word % 2;
      float* values = acc[4 * step + word / 2 * 2] + 2 * half;
      const float* gates = acc[4 * step + word / 2 * 2 + 1] + 2 * half;
      if (part == 0) {
        values[0] *= masked[half](gates[0]);
        values[1] *= masked[half](gates[1]);
      }
      fragment.words[word] = take_part<PLANE>(values[0], values[1]);
    }
    writer.stage(step, fragment);
  }
}

__device__ __forceinline__ void store_gate(Fragment* warp_gates, int chunk,
                                           const ChunkAccumulator& acc) {
  HeldRows<kChunkSteps, PARTS> gate;
  put_gate(gate, 0, acc);
#pragma unroll
  for (int step = 0; step < kChunkSteps; ++step) {
    const int gate_step = chunk * kChunkSteps + step;
    if (kForm.gate_steps() % kChunkSteps != 0 && gate_step >= kForm.gate_steps()) break;
    warp_gates[gate_step * 32 + lane_id()] = gate.fragments[0][step];
  }
}

/// With one side, `first_chunk` says which.
extern "C" __global__ void __launch_bounds__(kThreads, 1)
    trimul_front(const __grid_constant__ Planes<kPipeline> planes, Fragment* gates,
                 const Activation* x, const MASK* mask, const u8* packed, const float* mask_parts,
                 int parts, int first_chunk, int n, int samples, int rows, int columns, int pitch) {
  u8* shared = dynamic_shared();
  const Window window{n, samples, rows, columns, pitch};
  const TileWalk<GROUPS> walk(window);
  const int passes = walk.passes();
  prefetch_input(x, walk.tile(0));
  wait_for_previous_kernel();
  let_next_kernel_start();

  InputReader<Input::READING, GROUPS> input(x, walk,
                                            reinterpret_cast<const PackedHeader*>(packed)->epsilon);
  constexpr int kBiasOffset = kPacking.bias_offset(0);
  constexpr int kWeightOffset = kPacking.weight_offset(0);
  const auto* all_biases = reinterpret_cast<const float*>(packed + kBiasOffset);
  auto* biases = reinterpret_cast<float*>(shared + kLayout.bias_offset());
  for (int row = thread_id(); row < kStream.rows(); row += kThreads)
    biases[row] = all_biases[first_chunk * CHUNK + row];
  load_row_units<kStream.rows(), kThreads>(biases, packed, first_chunk);
  float mask_scale = mask_scale_of(mask_parts, parts, walk.tile(0).sample);
  WeightRing<kStream, kPipeline, kThreads> ring(
      shared, shared + kLayout.barrier_offset(),
      packed + kWeightOffset + first_chunk * kStream.chunk_bytes(), passes);
  u8* staging = shared + kLayout.staging_offset() + walk.warpgroup() * 2 * kLayout.staging_bytes();
  Writer writer(planes, staging, walk);

  // The mask comes a pass ahead, or the loads of x would wait for it.
  MASK coming[2] = {};
  const auto load_mask = [&](const Tile& tile) {
#pragma unroll
    for (int half = 0; half < 2 && mask != nullptr; ++half)
      coming[half] = mask[tile.index(tile.j(half))];
  };
  load_mask(walk.tile(0));

  for (int pass = 0; pass < passes; ++pass) {
    const Tile tile = walk.tile(pass);
    auto z = input.read(pass);
    Sigmoid masked[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float value = mask == nullptr ? 1 : to_float(coming[half]);
      masked[half] = Sigmoid(tile.is_real(half) ? value * mask_scale : 0);
    }
    const Tile next = walk.tile(pass + 1);
    load_mask(next);
    if (next.sample != tile.sample) mask_scale = mask_scale_of(mask_parts, parts, next.sample);

#pragma unroll 1
    for (int chunk = 0; chunk < kStream.chunks; ++chunk) {
      if (PREFETCH > 0 && chunk == max(kStream.chunks - PREFETCH, 0))
        prefetch_input(x, walk.tile(pass + 1));
      ChunkAccumulator acc;
      project<kStream.rows()>(acc, biases + chunk * CHUNK, z, ring);
      if (!tile.exists) continue;
      if (STORES_GATE != 0 && chunk >= kLayout.plane_chunks()) {
        store_gate(gates + walk.gate_index(tile), chunk - kLayout.plane_chunks(), acc);
        continue;
      }
#pragma unroll
      for (int part = 0; part < PARTS; ++part) {
        stage_side(writer, acc, masked, part);
        writer.flush({.stack = part * SIDES + chunk / kSideChunks,
                      .first_channel = chunk % kSideChunks * kChunkChannels,
                      .offset = tile.offset()});
      }
    }
  }
  writer.finish();
}

}  // namespace hone::trimul_op
