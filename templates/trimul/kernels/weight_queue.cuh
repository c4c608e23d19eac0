// The packed weights' way to the consumers of a kernel that streams pairs.
//
// Constants: as in pair_stream.cuh and form.cuh.
#pragma once

#include "trimul/kernels/form.cuh"
#include "trimul/kernels/pair_stream.cuh"

namespace hone::trimul_op {

constexpr Packing kPacking = streamed_packing(kForm);

/// A tile needs kLoads stages of weights, in the same order each time. If the kMostStages hold them
/// all, they are loaded only once.
template <class Stage, int kLoads, int kMostStages>
class WeightQueue {
 public:
  static constexpr bool kIsResident = kLoads <= kMostStages;
  static constexpr int kStages = kLoads < kMostStages ? kLoads : kMostStages;
  using Stages = Stage[kStages];
  using Barriers = Ring<kStages, CLUSTER>;

  __device__ __forceinline__ WeightQueue(Stages& stages, Barriers& barriers)
      : queue_(stages, barriers), stages_(stages), barriers_(barriers) {}

  /// The producer's whole job. push_all() calls push() for each load.
  template <class PushAll>
  __device__ __forceinline__ void produce(PairGrid grid, PushAll push_all) {
    if constexpr (kIsResident) return push_all();
    grid.for_each_tile(0, [&](int /*tile*/) { push_all(); });
    queue_.drain();
  }

  /// Fills a stage with kKTiles k-tiles of each of kChunks chunks, which lie `chunk_bytes` apart.
  /// The map has the packed bytes as rows of 128, which are swizzled already.
  template <int kKTiles, int kChunks = 1>
  __device__ __forceinline__ void push(const TensorMap& packed, int offset, int chunk_bytes = 0) {
    constexpr int kCount = kKTiles * kChunks;
    const auto load = [&](Stage& stage, Mbarrier& full) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        load_tile<CLUSTER>(
            SharedTile<f16, kPanel>::at(stage.bytes() + i * kSlotBytes), packed,
            (offset + i / kChunks * kSlotBytes + i % kChunks * chunk_bytes) / kSwizzleBytes, 0,
            full);
      }
    };
    queue_.push(load, kCount * kSlotBytes);
  }

  /// Load `index` of this tile's, which must be the next.
  template <class Tile = Stage>
  __device__ __forceinline__ const Tile& take(int index) {
    if constexpr (kIsResident) barriers_.wait_until_full({index, 0});
    return Tile::at((kIsResident ? stages_[index] : queue_.take()).bytes());
  }

  __device__ __forceinline__ void release(int earlier = 0) {
    if constexpr (!kIsResident) queue_.release(earlier);
  }

 private:
  Queue<Stage, kStages, CLUSTER> queue_;
  Stage* stages_;
  Barriers& barriers_;
};

/// Some threads copy packed floats to shared memory. A barrier must follow.
template <int kCount>
__device__ __forceinline__ void copy_table(float (&table)[kCount], const void* floats, int thread,
                                           int threads) {
  for (int i = 4 * thread; i < kCount; i += 4 * threads)
    Packed<float, 4>::load(static_cast<const float*>(floats) + i).store(table + i);
}

}  // namespace hone::trimul_op
