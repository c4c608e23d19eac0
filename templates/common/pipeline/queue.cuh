// Stages in shared memory that TMA fills and warps read, first in and first out (sm_90).
#pragma once

#include "common/pipeline/ring.cuh"

namespace hone {

/// One end of a Ring and its stages. The producer and each consumer thread have their own, which
/// keeps their position. The ring is initialised for one producer and for the consumers' warps.
template <class Stage, int kStages, int kCluster = 1>
class Queue {
 public:
  __device__ __forceinline__ Queue(Stage (&stages)[kStages], Ring<kStages, kCluster>& ring)
      : stages_(stages), ring_(ring) {}

  /// Waits for an empty stage, on which load(stage, barrier) starts copies of `bytes` in all.
  template <class Load>
  __device__ __forceinline__ void push(Load load, int bytes = sizeof(Stage)) {
    ring_.wait_until_empty(next_);
    ring_.full(next_).arrive_expecting(bytes);
    load(stages_[next_.stage], ring_.full(next_));
    next_ = next_.after(1);
  }

  /// The producer ends with this, as Ring::drain() explains.
  __device__ __forceinline__ void drain() { ring_.drain(next_); }

  /// Waits for the next stage to be full.
  __device__ __forceinline__ Stage& take() {
    ring_.wait_until_full(next_);
    Stage& stage = stages_[next_.stage];
    next_ = next_.after(1);
    return stage;
  }

  /// A warp gives back the stage that it took last, or `earlier` stages before that one, once the
  /// wgmmas that read it have ended.
  __device__ __forceinline__ void release(int earlier = 0) {
    ring_.release_as_warp(taken(earlier));
  }

  /// The same for a ring that counts the consumers' threads, each of which reads the stage itself.
  __device__ __forceinline__ void release_as_thread(int earlier = 0) {
    ring_.release(taken(earlier));
  }

  /// The same for a stage that the warp's own loads have read.
  __device__ __forceinline__ void release_after_loads() {
    fence_shared_for_async();
    __syncwarp();
    release();
  }

 private:
  __device__ __forceinline__ int taken(int earlier) const {
    const int stage = next_.stage - 1 - earlier;
    return stage < 0 ? stage + kStages : stage;
  }

  Stage* stages_;
  Ring<kStages, kCluster>& ring_;
  RingPosition<kStages> next_;
};

/// A consumer's main loop. start(stage) starts one group of wgmmas on each of `count` stages.
template <int kOctets, class Stages, class Start>
__device__ __forceinline__ void multiply_stages(float (&acc)[kOctets][4], Stages& queue, int count,
                                                Start start) {
  start(queue.take());
#pragma unroll 1
  for (int i = 1; i < count; ++i) {
    start(queue.take());
    // This product keeps the tensor cores busy while the one before it gives up its stage.
    wgmma_wait<1>();
    queue.release(1);
  }
  wgmma_wait<0>();
  pin_registers(acc);
  queue.release();
}

}  // namespace hone
