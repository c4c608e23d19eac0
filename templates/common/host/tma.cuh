// The host device's twin of ptx/tma.cuh.
#pragma once

#include "common/host/async_copy.cuh"
#include "common/host/cluster.cuh"

namespace hone::host {

inline constexpr char kTensorStores[] = "tensor store";

/// The swizzle works on the bits of the shared-memory address itself.
HONE_HARDWARE u8* swizzle(const u8* linear, int span_bytes) {
  const auto address = reinterpret_cast<std::uintptr_t>(linear);
  const std::uintptr_t units = span_bytes == 0 ? 1 : span_bytes / 16;
  return reinterpret_cast<u8*>(address ^ (address >> 7) % units << 4);
}

struct BulkLoad {
  Copy copy;
  Mbarrier* barrier;

  HONE_HARDWARE void run() const {
    copy.run();
    barrier->count(0, -copy.bytes);
  }
};

/// A box of a tensor of two or three dimensions, and its tile in shared memory.
struct Box {
  TensorDescription tensor;
  int corner[3];
  u8* tile;

  HONE_HARDWARE Box(const TensorMap& map, int rank, int x, int y, int z, const void* shared)
      : tensor(reinterpret_cast<const TensorDescription&>(map)),
        corner{x, y, z},
        tile(static_cast<u8*>(const_cast<void*>(shared))) {
    if (tensor.rank != rank) fault("a copy needs one coordinate for each dimension of its map");
    if (rank == 2) tensor.extents[2] = tensor.box[2] = 1;
    check_alignment(tile, 128);
    check_bounds(tile, bytes(), true);
  }

  HONE_HARDWARE int element_bytes() const { return static_cast<int>(tensor.stride_bytes[0]); }
  HONE_HARDWARE int elements() const { return tensor.box[0] * tensor.box[1] * tensor.box[2]; }
  HONE_HARDWARE int bytes() const { return elements() * element_bytes(); }

  /// Null outside the tensor.
  HONE_HARDWARE u8* global_element(int index) const {
    u8* address = tensor.base;
    for (int axis = 0; axis < 3; index /= tensor.box[axis++]) {
      const int coordinate = corner[axis] + index % tensor.box[axis];
      if (coordinate < 0 || coordinate >= tensor.extents[axis]) return nullptr;
      address += coordinate * tensor.stride_bytes[axis];
    }
    return address;
  }

  HONE_HARDWARE void transfer(bool to_global) const {
    for (int index = 0; index < elements(); ++index) {
      u8* shared = swizzle(tile + index * element_bytes(), tensor.swizzle_bytes);
      u8* global = global_element(index);
      if (global != nullptr) {
        check_bounds(global, element_bytes(), to_global);
        __real_memmove(to_global ? global : shared, to_global ? shared : global, element_bytes());
      } else if (!to_global) {
        __real_memset(shared, 0, element_bytes());
      }
    }
  }

  HONE_HARDWARE u64 fingerprint() const {
    u64 mixed = 0;
    for (int at = 0; at < bytes(); ++at) mixed = (mixed ^ tile[at]) * 0x100000001B3;
    return mixed;
  }
};

struct TensorLoad {
  Box box;
  Mbarrier* barrier;

  HONE_HARDWARE void start() const {
    check_fenced(box.tile, box.bytes(), true);
    __real_memset(box.tile, kPoison, box.bytes());
    barrier->defer(*this);
  }

  HONE_HARDWARE void run() const {
    box.transfer(false);
    barrier->count(0, -box.bytes());
  }
};

HONE_HARDWARE void multicast(void* shared, const TensorMap& map, Mbarrier& barrier, u16 blocks,
                             int dimensions, int x, int y, int z) {
  for (int rank = 0; blocks >> rank != 0; ++rank) {
    if ((blocks >> rank & 1) == 0) continue;
    const Box box(map, dimensions, x, y, z, in_block(rank, *static_cast<u8*>(shared)));
    TensorLoad{box, in_block(rank, barrier)}.start();
  }
}

struct TensorStore {
  Box box;
  u64 fingerprint_at_start = box.fingerprint();

  HONE_HARDWARE void start() const {
    check_fenced(box.tile, box.bytes(), false);
    defer(thread_queue(kTensorStores), *this);
    block->commit(thread_queue(kTensorStores));
  }

  HONE_HARDWARE void run() const {
    if (box.fingerprint() != fingerprint_at_start) {
      fault("shared memory changed while a tensor store was reading it");
    }
    box.transfer(true);
  }
};

}  // namespace hone::host

namespace hone {

inline bool elect_one() {
  __syncwarp();
  return host::lane() == 0;
}

template <class... Maps>
void prefetch_maps(const Maps&... /*maps*/) {}

HONE_HARDWARE void bulk_load(void* shared, const void* global, int bytes, Mbarrier& barrier) {
  if (bytes % 16 != 0) host::fault("a bulk copy's size is not a multiple of 16 bytes");
  const host::Copy copy{shared, global, bytes};
  host::check_fenced(shared, bytes, true);
  copy.start();
  barrier.defer(host::BulkLoad{copy, &barrier});
}

HONE_HARDWARE void tensor_load(void* shared, const TensorMap& map, int x, int y,
                               Mbarrier& barrier) {
  host::TensorLoad{{map, 2, x, y, 0, shared}, &barrier}.start();
}

template <Eviction = Eviction::normal>
HONE_HARDWARE void tensor_load(void* shared, const TensorMap& map, int x, int y, int z,
                               Mbarrier& barrier) {
  host::TensorLoad{{map, 3, x, y, z, shared}, &barrier}.start();
}

HONE_HARDWARE void tensor_multicast(void* shared, const TensorMap& map, int x, int y,
                                    Mbarrier& barrier, u16 blocks) {
  host::multicast(shared, map, barrier, blocks, 2, x, y, 0);
}

template <Eviction = Eviction::normal>
HONE_HARDWARE void tensor_multicast(void* shared, const TensorMap& map, int x, int y, int z,
                                    Mbarrier& barrier, u16 blocks) {
  host::multicast(shared, map, barrier, blocks, 3, x, y, z);
}

HONE_HARDWARE void tensor_store(const TensorMap& map, int x, int y, const void* shared) {
  host::TensorStore{{map, 2, x, y, 0, shared}}.start();
}

template <Eviction = Eviction::normal>
HONE_HARDWARE void tensor_store(const TensorMap& map, int x, int y, int z, const void* shared) {
  host::TensorStore{{map, 3, x, y, z, shared}}.start();
}

template <int kPending>
HONE_HARDWARE void wait_for_store_reads() {
  const host::Queue stores = host::thread_queue(host::kTensorStores);
  host::block->complete(stores, host::block->last_commit(stores) - kPending);
}

inline void fence_shared_for_async() { host::note_fence(); }

}  // namespace hone
