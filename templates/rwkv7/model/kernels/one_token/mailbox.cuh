// How the blocks of a grid pass floats to each other, with no barrier or fence.
//
// A float's last bit says which layer wrote it, an odd or an even one, and a reader polls until it
// sees its own layer's. So a message takes one trip through L2. The mailbox starts as zeros. Each
// layer writes every word once, and no block can start a layer before all have read the last one's.
#pragma once

#include "common/thread.cuh"
#include "common/tile/packed.cuh"

#ifdef HONE_HOST
#include "common/host/relaxed.cuh"
#else
#include "common/ptx/relaxed.cuh"
#endif

namespace hone::rwkv7_op {

/// Four neighbouring floats.
using Quad = Packed<float, 4>;

class Mailbox {
 public:
  __device__ __forceinline__ Mailbox(u32* words, int layer) : words_(words), tag_(~layer & 1) {}

  __device__ __forceinline__ void send(int at, float value) const {
    store_relaxed(words_ + at, tagged(__float_as_uint(value)));
  }

  __device__ __forceinline__ void send(int at, const Quad& quad) const {
    const auto& [x, y, z, w] = quad.words;
    store_relaxed(reinterpret_cast<uint4*>(words_ + at),
                  {tagged(x), tagged(y), tagged(z), tagged(w)});
  }

  /// Waits for the quad at place(i), for each i. A negative place gives zeros. A wait that can
  /// never end traps after some seconds.
  template <int kCount, class Place>
  __device__ __forceinline__ void receive(Quad (&quads)[kCount], Place place) const {
    constexpr int kMostPolls = 1 << 25;
    uint4 seen[kCount];
    bool is_missing[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      seen[i] = {tag_, tag_, tag_, tag_};
      is_missing[i] = place(i) >= 0;
    }
#pragma unroll 1
    for (int polls = 0;; ++polls) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (is_missing[i]) seen[i] = load_relaxed(reinterpret_cast<uint4*>(words_ + place(i)));
      }
      bool waits = false;
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const auto [x, y, z, w] = seen[i];
        is_missing[i] = (((x ^ tag_) | (y ^ tag_) | (z ^ tag_) | (w ^ tag_)) & 1) != 0;
        waits |= is_missing[i];
      }
      if (!waits) break;
      if (polls == kMostPolls) __trap();
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      quads[i] = {{seen[i].x & ~1U, seen[i].y & ~1U, seen[i].z & ~1U, seen[i].w & ~1U}};
  }

 private:
  __device__ __forceinline__ u32 tagged(u32 bits) const { return (bits & ~1U) | tag_; }

  u32* words_;
  u32 tag_;
};

}  // namespace hone::rwkv7_op
