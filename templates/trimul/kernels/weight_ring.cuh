// Feeds a WeightStream through shared memory to every warp of a block, over and over.
//
// There is no producer warp, since it would cost as many registers as a whole warpgroup. Instead,
// taking a stage starts the load of the one that is half a ring ahead. Warpgroups may thus drift
// apart by half a ring, which lets one's epilogue overlap another's products.
#pragma once

#include "common/pipeline/ring.cuh"
#include "common/tile/shared_tile.cuh"
#include "trimul/kernels/weight_layout.hpp"

namespace hone::trimul_op {

template <WeightStream kStream, Pipeline kPipeline, int kThreads>
class WeightRing {
 public:
  using KTile = SharedTile<f16, kStream.chunk_rows>;

  /// The whole block calls this, and is synchronised by it. Each warp must then take every stage
  /// of `passes` passes over the stream.
  __device__ __forceinline__ WeightRing(u8* memory, u8* barriers, const u8* packed, int passes)
      : memory_(memory),
        ring_(*reinterpret_cast<Ring<kStages>*>(barriers)),
        packed_(packed),
        loads_left_(passes * kStream.loads()),
        is_loader_(!kBulk || warp_id() == 0) {
    ring_.template init<kBulk>(kBulk ? 1 : kThreads, kWarpReads ? kThreads / 32 : kThreads);
    for (int stage = 0; stage < kLead; ++stage) load_next({stage, 0});
    if constexpr (kStream.resident()) {
      for (int stage = 0; stage < kStages; ++stage) ring_.wait_until_full({stage, 0});
    }
  }

  /// Waits for the next stage and returns its number. A warp may hold two at a time.
  __device__ __forceinline__ int take() {
    const Position at = next_;
    next_ = at.after(1);
    if constexpr (!kStream.resident()) {
      load_next(at.after(kLead));
      ring_.wait_until_full(at);
    }
    return at.stage;
  }

  __device__ __forceinline__ const KTile& k_tile(int stage, int index) const {
    return KTile::at(memory_ + stage * kStream.stage_bytes() + index * kStream.k_tile_bytes());
  }

  __device__ __forceinline__ void release(int stage) {
    if constexpr (!kStream.resident()) {
      // wgmma reads by the same path as TMA writes, and ldmatrix does not.
      if constexpr (kPipeline == Pipeline::tma) fence_shared_for_async();
      kWarpReads ? ring_.release_as_warp(stage) : ring_.release(stage);
    }
  }

 private:
  static constexpr int kStages = kStream.stages();
  static constexpr int kLead = kStream.resident() ? kStages : kStages / 2;
  static constexpr bool kBulk = kPipeline >= Pipeline::tma;
  /// A wgmma ends for all lanes at once, so one can speak for its warp.
  static constexpr bool kWarpReads = kPipeline == Pipeline::wgmma;
  static_assert(kStream.resident() || kStages - kLead >= 2, "a load would wait for its own warp");

  using Position = RingPosition<kStages>;

  __device__ __forceinline__ void load_next(Position at) {
    constexpr int kBytes = kStream.stage_bytes();
    if (!is_loader_ || loads_left_ == 0) return;
    const u8* source = packed_ + offset_;
    u8* destination = memory_ + at.stage * kBytes;
    --loads_left_;
    offset_ = offset_ + kBytes == kStream.bytes() ? 0 : offset_ + kBytes;

    ring_.wait_until_empty(at);
    if constexpr (kBulk) {
      if (!elect_one()) return;
      ring_.full(at).arrive_expecting(kBytes);
      bulk_load(destination, source, kBytes, ring_.full(at));
    } else {
      for (int i = thread_id() * kUnitBytes; i < kBytes; i += kThreads * kUnitBytes) {
        copy_async(destination + i, source + i);
      }
      arrive_after_copies(ring_.full(at));
    }
  }

  u8* memory_;
  Ring<kStages>& ring_;
  const u8* packed_;
  int loads_left_;
  bool is_loader_;
  int offset_ = 0;
  Position next_;
};

}  // namespace hone::trimul_op
