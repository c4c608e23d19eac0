// The places at which any of a block's rows of activations is not zero, in order, with those
// activations in Half. Each row is scaled to fit that. Zeros at place 0 pad the list to whole
// spans.
#pragma once

#include "rwkv7/activations.cuh"

namespace hone::rwkv7_op {

template <int kBands, int kWarps>
class LiveList {
 public:
  static constexpr int kRows = kBand * kBands;

  /// `capacity` is a multiple of kUnionSpan.
  __device__ __forceinline__ LiveList(u8* shared, int capacity)
      : tallies_(*reinterpret_cast<Tallies*>(shared)),
        columns_(reinterpret_cast<Column*>(shared + sizeof(Tallies))),
        places_(reinterpret_cast<u16*>(columns_ + kBands * capacity)),
        capacity_(capacity) {
    static_assert(sizeof(Tallies) == union_tally_bytes(kWarps));
  }

  /// The whole block calls this, and it waits for the previous kernel. A thread takes
  /// kPlacesForEachThread places.
  __device__ __forceinline__ void fill(const Input* corner, int rows, int depth, int places) {
    const int place = kPlacesForEachThread * thread_id();
    for (int row = lane_id() % 8; row < min(rows, kRows) && place < places; row += 8)
      prefetch(corner + row * depth + place);
    wait_for_previous_kernel();
    // Reading them twice, from L1, spares the registers that would hold them.
    const auto own = [&](int row) {
      return row < rows && place < places ? Own::load(corner + row * depth + place) : Own{};
    };
    bool is_live[kPlacesForEachThread] = {};
    int at = tally(own, is_live);
    __syncthreads();

    float largest = 0;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      at += warp < thread_id() / 32 ? tallies_.entries[warp] : 0;
      count_ += tallies_.entries[warp];
      largest = fmaxf(largest, tallies_.largest[warp][lane_id()]);
    }
    const Scale scale(largest);
    up_ = scale.up;
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      Own inputs[kBand];
      float downs[kBand];
#pragma unroll
      for (int row = 0; row < kBand; ++row) {
        inputs[row] = own(kBand * band + row);
        downs[row] = __shfl_sync(kAllLanes, scale.down, kBand * band + row);
      }
#pragma unroll
      for (int i = 0, entry = at; i < kPlacesForEachThread; ++i) {
        if (!is_live[i]) continue;
        if (band == 0) places_[entry] = place + i;
        columns_[band * capacity_ + entry++] =
            Column::of([&](int row) { return activation(inputs[row](i)) * downs[row]; });
      }
    }
    pad();
    __syncthreads();
  }

  __device__ __forceinline__ int count() const { return count_; }
  __device__ __forceinline__ u32 place(int entry) const { return places_[entry]; }
  /// The whole warp calls these. A span of a band, as the right operands of two mma.
  __device__ __forceinline__ Fragment span(int first, int band) const {
    return load_matrices_transposed(columns_ + band * capacity_ + first + lane_id());
  }
  /// What undoes a row's scale.
  __device__ __forceinline__ float up(int row) const { return __shfl_sync(kAllLanes, up_, row); }

 private:
  using Own = Packed<Input, kPlacesForEachThread>;
  using Column = Packed<Half, kBand>;

  /// Of each warp.
  struct Tallies {
    int entries[kWarps];
    float largest[kWarps][32];
  };

  /// Returns the live places of the warp's lanes below this one.
  template <class Load>
  __device__ __forceinline__ int tally(Load load, bool (&is_live)[kPlacesForEachThread]) {
    constexpr int kAtOnce = kBands <= 2 ? kRows : kRows / 2;
    u32 of_own_row = 0;
#pragma unroll 1
    for (int first = 0; first < kRows; first += kAtOnce) {
      Own own[kAtOnce];
#pragma unroll
      for (int row = 0; row < kAtOnce; ++row) own[row] = load(first + row);
#pragma unroll
      for (int row = 0; row < kAtOnce; ++row) {
        float largest = 0;
#pragma unroll
        for (int i = 0; i < kPlacesForEachThread; ++i) {
          const float size = RELU != 0 ? own[row](i) : fabsf(own[row](i));
          is_live[i] |= !(size <= 0);
          largest = fmaxf(largest, size);
        }
        // Floats that are not negative are ordered as their bits are.
        const u32 in_warp = __reduce_max_sync(kAllLanes, __float_as_uint(fabsf(largest)));
        of_own_row = first + row == lane_id() ? in_warp : of_own_row;
      }
    }
    int below = 0;
    int entries = 0;
#pragma unroll
    for (const bool each : is_live) {
      const u32 live = __ballot_sync(kAllLanes, each ? 1 : 0);
      below += __popc(live & lanes_below());
      entries += __popc(live);
    }
    tallies_.largest[thread_id() / 32][lane_id()] = activation(__uint_as_float(of_own_row));
    if (lane_id() == 0) tallies_.entries[thread_id() / 32] = entries;
    return below;
  }

  __device__ __forceinline__ void pad() {
    const int entry = count_ + thread_id();
    if (entry >= pieces(count_, kUnionSpan) * kUnionSpan) return;
    places_[entry] = 0;
#pragma unroll
    for (int band = 0; band < kBands; ++band) columns_[band * capacity_ + entry] = {};
  }

  Tallies& tallies_;
  Column* columns_;
  u16* places_;
  int capacity_;
  int count_ = 0;
  float up_;  ///< Of the row that is this lane's number.
};

}  // namespace hone::rwkv7_op
