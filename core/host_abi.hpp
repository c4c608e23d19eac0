// The contract between the host device and the kernels compiled for it. Both include this file.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hone::host {

constexpr int kWarpSize = 32;
constexpr int kMaxSharedBytes = 227 * 1024;
constexpr int kMaxClusterBlocks = 8;
constexpr int kMaxClusterThreads = kMaxClusterBlocks * 1024;
/// Each block of a cluster has a part of it, and a part at either end catches overruns.
constexpr std::size_t kSharedArenaBytes = std::size_t{kMaxClusterBlocks + 2} * kMaxSharedBytes;
/// Every float type reads this byte pattern as NaN.
constexpr unsigned char kPoison = 0xFF;

struct Index {
  unsigned x, y, z;
};

/// Memory that a kernel may touch.
struct Range {
  std::uintptr_t start;
  std::size_t bytes;
  bool writable;

  bool holds(std::uintptr_t address, std::size_t size) const {
    return address - start < bytes && size <= bytes - (address - start);
  }
};

/// What stands in the 128 bytes of a tensor map.
struct TensorDescription {
  static constexpr int kMaxRank = 5;

  unsigned char* base;
  std::int64_t extents[kMaxRank];
  std::int64_t stride_bytes[kMaxRank];  ///< The first is the size of an element.
  int box[kMaxRank];
  int rank;
  int swizzle_bytes;
};

/// Asynchronous work of one kind, such as a thread's stores or a barrier's loads.
struct Queue {
  const void* owner;
  const char* kind;  ///< Compared by address, and shown in messages.
};

/// How many threads came to a barrier, and how many of them with a true predicate.
struct Tally {
  int threads;
  int votes;
};

/// The block that is running, with any others of its cluster, as its threads see it.
class Block {
 public:
  /// Runs once for a warp operation. `lanes[i]` is what lane i passed, or null if it took no part.
  using Combine = void (*)(void* const* lanes);
  using Deferred = void (*)(void* payload);

  Index thread_index{}, block_index{}, block_size{}, grid_size{};
  int rank = 0;  ///< Of the thread's block in its cluster.
  int cluster_blocks = 1;
  int thread = 0;  ///< Counted over the cluster. Each block starts at a multiple of 128.

  std::uint64_t serial = 0;  ///< Differs from that of every block before it.

  Range stacks{};
  const Range* ranges = nullptr;  ///< All else that is in bounds.
  int range_count = 0;
  int accesses_until_switch = 0;

  /// Waits for `threads` threads, or if that is 0 for all that have not exited.
  virtual Tally barrier(int id, int threads, bool vote) = 0;
  /// Waits for all threads of the cluster that have not exited.
  virtual void cluster_barrier() = 0;
  /// Waits for the lanes in `mask` that have not exited.
  virtual void converge(unsigned mask, const char* name, Combine combine, void* mine) = 0;
  /// Lets other threads run until one calls wake() with the same address.
  virtual void sleep(const void* address, const char* name) = 0;
  virtual void wake(const void* address) = 0;
  virtual void yield() = 0;

  /// Adds work to a queue's open group, and returns room for its payload. Work is put off for as
  /// long as is legal, so that a missing wait shows.
  virtual void* defer(Queue queue, Deferred work, std::size_t payload_bytes) = 0;
  /// Closes the open group. Groups are numbered from 1.
  virtual void commit(Queue queue) = 0;
  virtual int last_commit(Queue queue) = 0;
  /// Does the work of all groups up to this one.
  virtual void complete(Queue queue, int group) = 0;

  /// Both end the launch and do not return.
  virtual void fault(const char* what) = 0;
  virtual void bad_access(std::uintptr_t address, std::size_t bytes, bool write) = 0;

 protected:
  ~Block() = default;
};

/// What a compiled kernel exports, under the name kModuleSymbol.
struct Module {
  void (*run_thread)(void* const* arguments);
  int parameter_count;
  const int* parameter_bytes;
  Block** block;
  unsigned char* shared_arena;  ///< Of kSharedArenaBytes.
  /// Whether it took the address of its dynamic shared memory before any block ran.
  const bool* shared_is_fixed;
  /// Its static shared memory is its thread-local storage. This makes the calling thread have it.
  void (*touch_static_shared)();
};

constexpr const char* kModuleSymbol = "hone_host_module";

/// A __constant__ or __device__ variable that launches fill. A kernel exports an array of them.
struct Variable {
  void* address;
  std::size_t bytes;
};

constexpr const char* kVariablesSymbol = "hone_host_variables";

}  // namespace hone::host
