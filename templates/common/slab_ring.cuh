// Feeds a SlabStream through shared memory to every warp of a block, over and over.
//
// There is no producer warp, since it would cost as many registers as a whole group. Instead,
// taking a slab starts the load of the one that is half a ring ahead. Groups may thus drift apart
// by half a ring, which lets one's epilogue overlap another's products.
#pragma once

#include "common/swizzle.cuh"
#include "common/warp.cuh"

namespace hone {

template <SlabStream kStream, Pipeline kPipeline, int kThreads>
class SlabRing {
 public:
  /// The whole block calls this, and is synchronised by it. Each warp must then take every slab
  /// of `passes` passes over the stream.
  __device__ __forceinline__ SlabRing(u8* stages, u8* barriers, const u8* packed, int passes)
      : stages_(stages),
        full_(reinterpret_cast<Mbarrier*>(barriers)),
        empty_(full_ + kStages),
        packed_(packed),
        total_(passes * kStream.slabs()) {
    if (thread_id() == 0) {
      for (int stage = 0; stage < kStages; ++stage) {
        full_[stage].init(kBulk ? 1 : kThreads);
        empty_[stage].init(kThreads / 32);
      }
    }
    __syncthreads();
    for (u32 position = 0; position < kLead; ++position) load(position);
    if constexpr (kStream.resident()) {
      for (int stage = 0; stage < kStages; ++stage) full_[stage].wait(0);
    }
  }

  /// Waits for the next slab. A warp may hold two at a time.
  __device__ __forceinline__ const u8* take() {
    const u32 position = taken_++;
    if constexpr (!kStream.resident()) {
      load(position + kLead);
      full_[position % kStages].wait(static_cast<int>(position / kStages));
    }
    return stages_ + position % kStages * kStream.slab_bytes();
  }

  /// Gives back the oldest slab that this warp holds.
  __device__ __forceinline__ void release() {
    if constexpr (!kStream.resident()) {
      __syncwarp();
      if (lane_id() == 0) empty_[released_ % kStages].arrive();
      ++released_;
    }
  }

 private:
  static constexpr int kStages = kStream.stages();
  static constexpr int kLead = kStream.resident() ? kStages : kStages / 2;
  static constexpr bool kBulk = kPipeline >= Pipeline::tma;
  static_assert(kStream.resident() || kStages - kLead >= 2, "a load would wait for its own warp");

  __device__ __forceinline__ void load(u32 position) {
    if (position >= total_ || (kBulk && thread_id() != 0)) return;
    const u32 stage = position % kStages;
    if (position >= kStages) empty_[stage].wait(static_cast<int>(position / kStages) - 1);

    u8* destination = stages_ + stage * kStream.slab_bytes();
    const u8* source = packed_ + position % kStream.slabs() * kStream.slab_bytes();
    if constexpr (kBulk) {
      full_[stage].arrive_expecting(kStream.slab_bytes());
      bulk_load(destination, source, kStream.slab_bytes(), full_[stage]);
    } else {
      constexpr int kStride = kThreads * kUnitBytes;
      for (int at = thread_id() * kUnitBytes; at < kStream.slab_bytes(); at += kStride) {
        copy_async(destination + at, source + at);
      }
      arrive_after_copies(full_[stage]);
    }
  }

  u8* stages_;
  Mbarrier* full_;
  Mbarrier* empty_;
  const u8* packed_;
  u32 total_;
  u32 taken_ = 0;
  u32 released_ = 0;
};

}  // namespace hone
