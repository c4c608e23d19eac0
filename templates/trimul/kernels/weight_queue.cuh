// The packed weights' way to the consumers of a kernel that streams pairs.
//
// Constants: as in pair_stream.cuh and form.cuh.
#pragma once

#include "trimul/kernels/form.cuh"
#include "trimul/kernels/pair_stream.cuh"

namespace hone::trimul_op {

constexpr Packing kPacking = streamed_packing(kForm);

/// A tile needs kChunks chunks of up to kColumns, in the same order each time. If the kMostStages
/// hold them all, they are loaded only once.
template <int kChunks, int kColumns, int kMostStages>
class WeightQueue {
 public:
  static constexpr bool kIsResident = kChunks <= kMostStages;
  static constexpr int kStages = kChunks < kMostStages ? kChunks : kMostStages;
  using Chunk = SharedTile<f16, kPanel, kColumns>;
  using Barriers = Ring<kStages, CLUSTER>;

  __device__ __forceinline__ WeightQueue(Chunk (&chunks)[kStages], Barriers& barriers)
      : queue_(chunks, barriers), chunks_(chunks), barriers_(barriers) {}

  /// The producer's whole job. push_all() calls push() for each chunk.
  template <class PushAll>
  __device__ __forceinline__ void produce(PairGrid grid, PushAll push_all) {
    if constexpr (kIsResident) return push_all();
    grid.for_each_tile(0, [&](int /*tile*/) { push_all(); });
    queue_.drain();
  }

  /// The map has the packed bytes as rows of 128, which are swizzled already.
  template <int kWidth>
  __device__ __forceinline__ void push(const TensorMap& packed, int offset) {
    using KTile = SharedTile<f16, kPanel>;
    const auto load = [&](Chunk& chunk, Mbarrier& full) {
#pragma unroll
      for (int at = 0; at < kWidth / kTileK * kSlotBytes; at += kSlotBytes)
        load_tile<CLUSTER>(KTile::at(chunk.bytes() + at), packed, (offset + at) / kSwizzleBytes, 0,
                           full);
    };
    queue_.push(load, kWidth / kTileK * kSlotBytes);
  }

  /// Chunk `index` of this tile's, which must be the next.
  template <int kWidth>
  __device__ __forceinline__ const SharedTile<f16, kPanel, kWidth>& take(int index) {
    if constexpr (kIsResident) barriers_.wait_until_full({index, 0});
    return SharedTile<f16, kPanel, kWidth>::at(
        (kIsResident ? chunks_[index] : queue_.take()).bytes());
  }

  __device__ __forceinline__ void release(int earlier = 0) {
    if constexpr (!kIsResident) queue_.release(earlier);
  }

 private:
  Queue<Chunk, kStages, CLUSTER> queue_;
  Chunk* chunks_;
  Barriers& barriers_;
};

}  // namespace hone::trimul_op
