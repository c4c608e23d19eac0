// The host device's twin of ptx/cluster.cuh.
#pragma once

#include "common/host/mbarrier.cuh"

namespace hone::host {

template <class T>
HONE_HARDWARE T* in_block(int rank, T& own) {
  if (rank < 0 || rank >= block->cluster_blocks) fault("no block of the cluster has that rank");
  const i64 distance = i64{rank - block->rank} * kMaxSharedBytes;
  return reinterpret_cast<T*>(reinterpret_cast<u8*>(&own) + distance);
}

template <class T>
struct Delivery {
  T* slot;
  Mbarrier* barrier;
  u8 value[sizeof(T)];

  HONE_HARDWARE void run() const {
    __real_memmove(slot, value, sizeof value);
    barrier->count(0, -static_cast<int>(sizeof value));
  }
};

}  // namespace hone::host

namespace hone {

HONE_HARDWARE int cluster_rank() { return host::block->rank; }

HONE_HARDWARE void sync_cluster() { host::block->cluster_barrier(); }

HONE_HARDWARE void arrive_in_block(int rank, Mbarrier& barrier) {
  host::in_block(rank, barrier)->arrive();
}

template <class T>
HONE_HARDWARE void send_to_block(int rank, T& slot, T value, Mbarrier& barrier) {
  host::Delivery<T> delivery{host::in_block(rank, slot), host::in_block(rank, barrier)};
  __real_memmove(delivery.value, &value, sizeof value);
  host::check_access(delivery.slot, sizeof value, true);
  // It is undefined from now until the receiver has waited.
  __real_memset(delivery.slot, host::kPoison, sizeof value);
  delivery.barrier->defer(delivery);
}

}  // namespace hone
