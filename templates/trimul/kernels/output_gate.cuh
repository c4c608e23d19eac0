// The back's two ways to the output gate: as the front stored it, or from x again.
#pragma once

#include "trimul/kernels/input_rows.cuh"
#include "trimul/kernels/projection.cuh"

namespace hone::trimul_op {

/// What either needs.
struct GateSources {
  const Fragment* stored;
  const Activation* x;
  const u8* weights;
  const float* biases;  ///< In shared memory.
  u8* ring;
  u8* barriers;
  float epsilon;
};

template <int kWarpgroups>
class StoredGate {
 public:
  __device__ __forceinline__ StoredGate(const GateSources& sources,
                                        const TileWalk<kWarpgroups>& walk)
      : stored_(sources.stored), walk_(walk) {}

  __device__ __forceinline__ void prefetch(int pass) const {
    warp_prefetch(open(pass), 32 * kForm.gate_steps() * sizeof(Fragment));
  }

  __device__ __forceinline__ const Fragment* open(int pass) const {
    return stored_ + walk_.gate_index(walk_.tile(pass));
  }

  /// Puts a chunk of an opened tile's gate into `gates`, from `first_step` on.
  template <int kSteps>
  __device__ __forceinline__ void get(HeldRows<kSteps, PARTS>& gates, int first_step,
                                      const Fragment* tile, int chunk) const {
#pragma unroll
    for (int step = 0; step < kChunkSteps; ++step) {
      if (first_step + step >= kSteps) break;
      const int stored_step = min(chunk * kChunkSteps + step, kForm.gate_steps() - 1);
      gates.fragments[0][first_step + step] = load_once(tile + stored_step * 32 + lane_id());
    }
  }

 private:
  const Fragment* stored_;
  const TileWalk<kWarpgroups>& walk_;
};

template <WeightStream kStream, Pipeline kPipeline, Input kInput, int kWarpgroups>
class RecomputedGate {
 public:
  __device__ __forceinline__ RecomputedGate(const GateSources& sources,
                                            const TileWalk<kWarpgroups>& walk)
      : x_(sources.x),
        biases_(sources.biases),
        walk_(walk),
        input_(sources.x, walk, sources.epsilon),
        ring_(sources.ring, sources.barriers, sources.weights, walk.passes()) {}

  __device__ __forceinline__ void prefetch(int pass) const { prefetch_input(x_, walk_.tile(pass)); }

  __device__ __forceinline__ auto open(int pass) { return input_.read(pass); }

  /// Every chunk must be got, in order.
  template <int kSteps, int kParts, class Rows>
  __device__ __forceinline__ void get(HeldRows<kSteps, kParts>& gates, int first_step, Rows& z,
                                      int chunk) {
    ChunkAccumulator acc;
    project<kStream.rows()>(acc, biases_ + chunk * CHUNK, z, ring_);
    put_gate(gates, first_step, acc);
  }

 private:
  const Activation* x_;
  const float* biases_;
  const TileWalk<kWarpgroups>& walk_;
  InputReader<kInput, kWarpgroups> input_;
  WeightRing<kStream, kPipeline, kWarpgroups * kWarpgroupThreads> ring_;
};

}  // namespace hone::trimul_op
