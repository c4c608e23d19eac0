// The places at which any of a block's rows of activations is not zero, in order, with the rows'
// inputs there. Zeros at place 0 pad it to whole spans.
#pragma once

#include "rwkv7/activations.cuh"

namespace hone::rwkv7_op {

template <int kRows, int kWarps>
class LiveList {
 public:
  /// `capacity` is a multiple of kUnionSpan.
  __device__ __forceinline__ LiveList(u8* shared, int capacity)
      : inputs_(reinterpret_cast<Input*>(shared)),
        places_(reinterpret_cast<u16*>(inputs_ + capacity * kRows)),
        of_warps_(reinterpret_cast<int*>(places_ + capacity)) {}

  /// The whole block calls this, and it waits for the previous kernel.
  __device__ __forceinline__ void fill(const Input* corner, int rows, int depth, int places) {
    for (int place = 32 * lane_id(), row = thread_id() / 32;
         place < places && row < min(rows, kRows); place += 32 * 32)
      prefetch(corner + row * depth + place);
    wait_for_previous_kernel();
#pragma unroll 1
    for (int first = 0; first < places; first += 4 * 32 * kWarps) {
      const int place = first + 4 * thread_id();
      Four fours[kRows];
#pragma unroll
      for (int row = 0; row < kRows; ++row)
        fours[row] =
            row < rows && place < places ? Four::load(corner + row * depth + place) : Four{};
      add(fours, place, first > 0);
    }
    if (const int at = count_ + thread_id();
        at < (count_ + kUnionSpan - 1) / kUnionSpan * kUnionSpan) {
      Column{}.store(inputs_ + at * kRows);
      places_[at] = 0;
    }
    __syncthreads();
  }

  __device__ __forceinline__ int count() const { return count_; }
  __device__ __forceinline__ u32 place(int entry) const { return places_[entry]; }
  __device__ __forceinline__ float input(int entry, int row) const {
    return to_float(inputs_[entry * kRows + row]);
  }

 private:
  using Four = Packed<Input, 4>;
  using Column = Packed<Input, kRows>;

  __device__ __forceinline__ void add(const Four (&fours)[kRows], int place, bool has_added) {
    bool is_live[4] = {};
    int before = 0;
    int in_warp = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
#pragma unroll
      for (const Four& four : fours) is_live[i] |= RELU != 0 ? !(four(i) <= 0) : four(i) != 0;
      const u32 live = __ballot_sync(kAllLanes, is_live[i] ? 1 : 0);
      before += __popc(live & lanes_below());
      in_warp += __popc(live);
    }
    if (has_added) __syncthreads();
    if (lane_id() == 0) of_warps_[thread_id() / 32] = in_warp;
    __syncthreads();
    int at = count_ + before;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      at += warp < thread_id() / 32 ? of_warps_[warp] : 0;
      count_ += of_warps_[warp];
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (!is_live[i]) continue;
      Column::of([&](int row) { return fours[row](i); }).store(inputs_ + at * kRows);
      places_[at++] = place + i;
    }
  }

  Input* inputs_;
  u16* places_;
  int* of_warps_;  ///< How many entries each adds in a turn.
  int count_ = 0;
};

}  // namespace hone::rwkv7_op
