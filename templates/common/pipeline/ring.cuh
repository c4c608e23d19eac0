// The mbarriers that pass the stages of a ring in shared memory from producers to consumers.
#pragma once

#include "common/thread.cuh"

namespace hone {

/// Which stage an iteration uses, and how many times the ring has gone round by then.
template <int kStages>
struct RingPosition {
  int stage = 0;
  int phase = 0;

  /// Up to kStages iterations later.
  __device__ __forceinline__ RingPosition after(int iterations) const {
    const bool wraps = stage + iterations >= kStages;
    return {stage + iterations - (wraps ? kStages : 0), phase + (wraps ? 1 : 0)};
  }
};

/// A barrier for each stage. It is half a Ring, and enough where something else frees the stages.
template <int kStages>
struct StageBarriers {
  Mbarrier of_stage[kStages];

  __device__ __forceinline__ Mbarrier& operator[](u32 iteration) {
    return of_stage[iteration % kStages];
  }

  template <class Integer>
  __device__ __forceinline__ void wait(Integer iteration) {
    (*this)[iteration].wait(static_cast<int>(iteration / kStages));
  }
};

/// It lies in shared memory. With kCluster blocks whose producers multicast to each other, a stage
/// is empty once the consumers of all those blocks have released it.
template <int kStages, int kCluster = 1>
class Ring {
 public:
  using Position = RingPosition<kStages>;

  /// The whole block, or the cluster, calls this and is synchronised by it. It takes the numbers of
  /// a block's threads that arrive to fill a stage, and to empty it. kByTma says what fills it.
  template <bool kByTma = true>
  __device__ __forceinline__ void init(int producers, int consumers) {
    if (thread_id() == 0) {
      for (int stage = 0; stage < kStages; ++stage) {
        full_.of_stage[stage].init(producers);
        empty_.of_stage[stage].init(consumers * kCluster);
      }
      if constexpr (kByTma) fence_shared_for_async();
    }
    if constexpr (kCluster > 1) {
      sync_cluster();
    } else {
      __syncthreads();
    }
  }

  /// The first time round it waits for the phase before the first, which counts as ended.
  __device__ __forceinline__ void wait_until_empty(Position at) {
    empty_.of_stage[at.stage].wait(at.phase - 1);
  }

  /// Where a producer arrives, and its copies count their bytes.
  __device__ __forceinline__ Mbarrier& full(Position at) { return full_.of_stage[at.stage]; }

  __device__ __forceinline__ void wait_until_full(Position at) { full(at).wait(at.phase); }

  /// For consumers that are threads.
  __device__ __forceinline__ void release(int stage) {
    static_assert(kCluster == 1);
    empty_.of_stage[stage].arrive();
  }

  /// For consumers that are warps, all of whose lanes are done with the stage, as after a wait for
  /// wgmma.
  __device__ __forceinline__ void release_as_warp(int stage) {
    if constexpr (kCluster > 1) {
      if (lane_id() < kCluster) arrive_in_block(lane_id(), empty_.of_stage[stage]);
    } else {
      if (lane_id() == 0) release(stage);
    }
  }

  /// A producer ends with this, so that its block stays until no other will arrive here.
  __device__ __forceinline__ void drain(Position next) {
    for (int i = 0; i < kStages && kCluster > 1; ++i) wait_until_empty(next.after(i));
  }

 private:
  StageBarriers<kStages> full_;
  StageBarriers<kStages> empty_;
};

}  // namespace hone
