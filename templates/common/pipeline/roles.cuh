// Warp specialisation (sm_90a): one thread keeps TMA busy, while whole warpgroups compute.
#pragma once

#include "common/thread.cuh"

namespace hone {

/// A block of kConsumers warpgroups, and one more for the producer. The kernel must be declared
/// with __launch_bounds__(kThreads, 1), so that it starts with all the registers of an SM.
template <int kConsumers>
struct Roles {
  static_assert(kConsumers >= 1 && kConsumers <= 3);
  static constexpr int kThreads = (kConsumers + 1) * kWarpgroupThreads;
  static constexpr int kConsumerWarps = 4 * kConsumers;

  /// The whole block calls this, last. One thread in each of kProducers warps runs produce(its
  /// number), and each of the consumers runs consume(its number).
  template <int kProducers = 1, class Produce, class Consume>
  __device__ __forceinline__ static void run(Produce produce, Consume consume) {
    static_assert(kProducers <= 4);
    const int warp = warp_id();
    if (warp >= kConsumerWarps) {
      if constexpr (kConsumers > 1) shrink_registers<kProducerRegisters>();
      if (warp < kConsumerWarps + kProducers && elect_one()) produce(warp - kConsumerWarps);
    } else {
      if constexpr (kConsumers > 1) grow_registers<kConsumerRegisters>();
      consume(warp / 4);
    }
  }

 private:
  // A lone consumer has as many as a thread can from the start.
  static constexpr int kRegistersAtLaunch = 65536 / kThreads / 8 * 8;
  static constexpr int kProducerRegisters = kConsumers == 2 ? 40 : 32;
  static constexpr int kConsumerRegisters =
      ((kConsumers + 1) * kRegistersAtLaunch - kProducerRegisters) / kConsumers / 8 * 8;
};

}  // namespace hone
