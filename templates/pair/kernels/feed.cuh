// A block's roles, and the stages that pass between them. With wgmma the producer is one thread
// that drives TMA, and with mma it is a warp that copies by cp.async.
//
// Constants: as in products.cuh; CONSUMERS.
#pragma once

#include "common/pipeline/queue.cuh"
#include "common/pipeline/roles.cuh"
#include "pair/kernels/products.cuh"

namespace hone::pair_op {

constexpr int kThreads = block_threads(kPipeline, CONSUMERS);

/// The whole block calls this, last. It waits for the previous kernel.
template <class Produce, class Consume>
__device__ __forceinline__ void run_roles(Produce produce, Consume consume) {
  wait_for_previous_kernel();
  let_next_kernel_start();
  if constexpr (kUsesWgmma) {
    Roles<CONSUMERS>::run([&](int) { produce(); }, consume);
  } else if (const int warp = warp_id(); warp < 4 * CONSUMERS) {
    consume(warp / 4);
  } else {
    produce();
    commit_copies();
    wait_for_copies<0>();
  }
}

/// The same number, which the warp agrees on. The compiler cannot see that, so it works out what
/// follows from it again, where it would else hold that in registers through a main loop.
template <class T>
__device__ __forceinline__ T afresh(T index) {
  return __shfl_sync(kAllLanes, index, 0);
}

/// The producer copies a multiple of 16 bytes as they lie.
__device__ __forceinline__ void copy_bytes(void* shared, const u8* global, int bytes,
                                           Mbarrier& full) {
  if constexpr (kUsesWgmma) {
    bulk_load(shared, global, bytes, full);
  } else {
#pragma unroll 4
    for (int at = lane_id() * kUnitBytes; at < bytes; at += 32 * kUnitBytes)
      copy_async(static_cast<u8*>(shared) + at, global + at);
  }
}

/// A Queue whose stages either kind of producer can fill. kThreadsRead says that the consumers'
/// threads read a stage one by one, and so give it back one by one.
template <class Stage, int kStages, bool kThreadsRead = false>
class Feed : public Queue<Stage, kStages> {
 public:
  /// The whole block calls this.
  __device__ __forceinline__ Feed(Stage (&stages)[kStages], Ring<kStages>& ring)
      : Queue<Stage, kStages>(stages, ring), stages_(stages), ring_(ring) {
    ring.template init<kUsesWgmma>(kUsesWgmma ? 1 : 32,
                                   (kThreadsRead ? kWarpgroupThreads : 4) * CONSUMERS);
  }

  /// load(stage, barrier) starts copies of `bytes` in all.
  template <class Load>
  __device__ __forceinline__ void fill(int bytes, Load load) {
    if constexpr (kUsesWgmma) {
      this->push(load, bytes);
    } else {
      ring_.wait_until_empty(next_);
      load(stages_[next_.stage], ring_.full(next_));
      arrive_after_copies(ring_.full(next_));
      next_ = next_.after(1);
    }
  }

  /// A warp that has read a stage other than by its products calls this before it gives it back.
  __device__ __forceinline__ static void fence_loads() {
    if constexpr (kUsesWgmma) fence_shared_for_async();
  }

  /// As release(), for a warp whose lanes may have drifted apart.
  __device__ __forceinline__ void give_back(int earlier = 0) {
    if constexpr (kThreadsRead) return this->release_as_thread(earlier);
    __syncwarp();
    this->release(earlier);
  }

 private:
  Stage* stages_;
  Ring<kStages>& ring_;
  RingPosition<kStages> next_;
};

}  // namespace hone::pair_op
