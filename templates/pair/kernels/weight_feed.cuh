// The kLoads stages of weights that every tile of pairs goes through. If the ring has room for all
// of them, they are loaded once and stay.
//
// Constants: as in pair_rows.cuh; STAGES.
#pragma once

#include "pair/kernels/pair_rows.cuh"

namespace hone::pair_op {

template <class Stage, int kLoads>
class WeightFeed {
 public:
  static constexpr bool kIsResident = STAGES >= kLoads;
  static constexpr int kStages = kIsResident ? kLoads : STAGES;

  /// The whole block calls this. It takes the dynamic shared memory up to end().
  __device__ __forceinline__ WeightFeed()
      : shared_(dynamic_shared_as<Shared>()), feed_(shared_.stages, shared_.ring) {}

  __device__ __forceinline__ void* end() const { return &shared_ + 1; }

  /// The producer's whole job. load(feed, i, part) fills a stage with one part of step i.
  template <class Load>
  __device__ __forceinline__ void produce(const PairRange& range, Load load) {
    const auto load_all = [&](int /*tile*/) {
#pragma unroll 1
      for (int i = 0; i < kLoads; ++i) load(feed_, i / PARTS, i % PARTS);
    };
    kIsResident ? load_all(0) : range.for_each_tile(0, load_all);
  }

  /// Runs the products that start(stage, part) starts on each part of a step's weights.
  template <class Start, class... Accumulators>
  __device__ __forceinline__ void run(int step, Start start, Accumulators&... accs) {
#pragma unroll
    for (int part = 0; part < PARTS; ++part) {
      const Stage& stage = take(step * PARTS + part);
      begin_products(accs...);
      start(stage, part);
      commit_products();
      finish_products(accs...);
      if constexpr (!kIsResident) feed_.give_back();
    }
  }

 private:
  __device__ __forceinline__ const Stage& take(int load) {
    if constexpr (!kIsResident) return feed_.take();
    if (load == arrived_) {
      feed_.take();
      ++arrived_;
    }
    return shared_.stages[load];
  }

  struct Shared {
    Stage stages[kStages];
    Ring<kStages> ring;
  };
  static_assert(sizeof(Shared) == kStages * sizeof(Stage) + kBarrierBytes);

  Shared& shared_;
  Feed<Stage, kStages> feed_;
  int arrived_ = 0;
};

}  // namespace hone::pair_op
