// The warps on one scheduler take turns at its special-function unit. Left alone they share it, so
// they finish their exponentials together, and it then idles while they all do the rest.
#pragma once

#include "common/thread.cuh"

namespace hone::pair_op {

/// Among the first kConsumers warpgroups of a block. With just one it does nothing.
template <int kConsumers>
class Turns {
 public:
  /// In shared memory, one for each warp.
  using Barriers = Mbarrier[4 * kConsumers];

  /// The whole block calls this, and is synchronised before the first turn.
  __device__ __forceinline__ static void init(Barriers& barriers) {
    if (kConsumers > 1 && thread_id() < 4 * kConsumers) barriers[thread_id()].init(32);
  }

  /// The first turn waits for the phase before the first, which counts as ended.
  __device__ __forceinline__ Turns(Barriers& barriers, int consumer)
      : barriers_(barriers), warp_(warp_id()), phase_(consumer == 0 ? -1 : 0) {}

  /// Until the next call, the turns go round the first `consumers`, who each take as many.
  __device__ __forceinline__ void go_round(int consumers) {
    next_ = &barriers_[warp_ + 4 < 4 * consumers ? warp_ + 4 : warp_ % 4];
  }

  __device__ __forceinline__ void take() {
    if constexpr (kConsumers > 1) barriers_[warp_].wait(phase_++);
  }

  /// A sum of exponentials is never -1. Testing it keeps ptxas from passing the turn before them.
  __device__ __forceinline__ void pass_after(float sum) {
    if (kConsumers > 1 && sum != -1) next_->arrive();
  }

 private:
  Barriers& barriers_;
  int warp_;
  Mbarrier* next_ = nullptr;
  int phase_;
};

}  // namespace hone::pair_op
