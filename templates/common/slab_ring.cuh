// Feeds a SlabStream through shared memory to every warp of a block, over and over.
//
// There is no producer warp, since it would cost as many registers as a whole group. Instead,
// taking a stage starts the load of the one that is half a ring ahead. Groups may thus drift apart
// by half a ring, which lets one's epilogue overlap another's products.
#pragma once

#include "common/swizzle.cuh"
#include "common/warp.cuh"

namespace hone {

template <SlabStream kStream, Pipeline kPipeline, int kThreads>
class SlabRing {
 public:
  /// The whole block calls this, and is synchronised by it. Each warp must then take every stage
  /// of `passes` passes over the stream.
  __device__ __forceinline__ SlabRing(u8* memory, u8* barriers, const u8* packed, int passes)
      : memory_(memory),
        full_(reinterpret_cast<Mbarrier*>(barriers)),
        empty_(full_ + kStages),
        packed_(packed),
        loads_left_(passes * kStream.loads()),
        is_loader_(!kBulk || warp_id() == 0) {
    if (thread_id() == 0) {
      for (int stage = 0; stage < kStages; ++stage) {
        full_[stage].init(kBulk ? 1 : kThreads);
        empty_[stage].init(kWarpReads ? kThreads / 32 : kThreads);
      }
      if constexpr (kBulk) fence_shared_for_async();
    }
    __syncthreads();
    for (int stage = 0; stage < kLead; ++stage) load_next({stage, 0});
    if constexpr (kStream.resident()) {
      for (int stage = 0; stage < kStages; ++stage) full_[stage].wait(0);
    }
  }

  /// Waits for the next stage and returns its number. A warp may hold two at a time.
  __device__ __forceinline__ int take() {
    const Place place = next_;
    next_ = place.after(1);
    if constexpr (!kStream.resident()) {
      load_next(place.after(kLead));
      full_[place.stage].wait(place.lap);
    }
    return place.stage;
  }

  __device__ __forceinline__ const u8* slab(int stage, int index) const {
    return memory_ + stage * kStream.stage_bytes() + index * kStream.slab_bytes();
  }

  __device__ __forceinline__ void release(int stage) {
    if constexpr (!kStream.resident()) {
      // wgmma reads by the same path as TMA writes, and ldmatrix does not.
      if constexpr (kPipeline == Pipeline::tma) fence_shared_for_async();
      if (!kWarpReads || lane_id() == 0) empty_[stage].arrive();
    }
  }

 private:
  static constexpr int kStages = kStream.stages();
  static constexpr int kLead = kStream.resident() ? kStages : kStages / 2;
  static constexpr bool kBulk = kPipeline >= Pipeline::tma;
  /// A wgmma ends for all lanes at once, so one can speak for its warp.
  static constexpr bool kWarpReads = kPipeline == Pipeline::wgmma;
  static_assert(kStream.resident() || kStages - kLead >= 2, "a load would wait for its own warp");

  struct Place {
    int stage;
    int lap;

    __device__ __forceinline__ Place after(int steps) const {
      const bool wraps = stage + steps >= kStages;
      return {stage + steps - (wraps ? kStages : 0), lap + (wraps ? 1 : 0)};
    }
  };

  __device__ __forceinline__ void load_next(Place place) {
    constexpr int kBytes = kStream.stage_bytes();
    if (!is_loader_ || loads_left_ == 0) return;
    const u8* source = packed_ + offset_;
    u8* destination = memory_ + place.stage * kBytes;
    --loads_left_;
    offset_ = offset_ + kBytes == kStream.bytes() ? 0 : offset_ + kBytes;

    // In the first lap this is the phase before the first, which counts as ended.
    empty_[place.stage].wait(place.lap - 1);
    if constexpr (kBulk) {
      if (!elect_one()) return;
      full_[place.stage].arrive_expecting(kBytes);
      bulk_load(destination, source, kBytes, full_[place.stage]);
    } else {
      for (int at = thread_id() * kUnitBytes; at < kBytes; at += kThreads * kUnitBytes) {
        copy_async(destination + at, source + at);
      }
      arrive_after_copies(full_[place.stage]);
    }
  }

  u8* memory_;
  Mbarrier* full_;
  Mbarrier* empty_;
  const u8* packed_;
  int loads_left_;
  bool is_loader_;
  int offset_ = 0;
  Place next_{0, 0};
};

}  // namespace hone
