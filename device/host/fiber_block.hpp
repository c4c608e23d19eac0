#pragma once

#include <array>
#include <boost/context/fiber.hpp>
#include <functional>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "core/host_abi.hpp"
#include "device/host/address_space.hpp"
#include "device/host/deferred_work.hpp"
#include "device/host/stack_pool.hpp"

namespace hone::host {

/// Runs the blocks of a launch one at a time, or a cluster at a time, each thread as a fiber.
///
/// The schedule is meant to be unkind. A warp runs until it can go no further, so it gets as far
/// ahead of the others as the barriers allow. Which warp and lane come next is drawn from a seed.
class FiberBlock final : public Block {
 public:
  FiberBlock(Index grid, Index size, Index cluster, const AddressSpace& memory, std::uint64_t seed);
  ~FiberBlock() = default;
  FiberBlock(const FiberBlock&) = delete;
  FiberBlock& operator=(const FiberBlock&) = delete;

  /// Runs one cluster to its end; a lone block is a cluster of one. If it faults, returns where and
  /// how.
  std::optional<std::string> run(Index cluster_index, const std::function<void()>& thread_body);

  Tally barrier(int id, int threads, bool vote) override;
  void cluster_barrier() override;
  void converge(unsigned mask, const char* name, Combine combine, void* mine) override;
  void sleep(const void* address, const char* name) override;
  void wake(const void* address) override;
  void yield() override;
  void* defer(Queue queue, Deferred work, std::size_t payload_bytes) override;
  void commit(Queue queue) override { deferred_.commit(queue); }
  int last_commit(Queue queue) override { return deferred_.last_commit(queue); }
  void complete(Queue queue, int group) override { deferred_.complete(queue, group); }
  void fault(const char* what) override;
  void bad_access(std::uintptr_t address, std::size_t bytes, bool write) override;

 private:
  struct Thread {
    boost::context::fiber fiber;
    Index index;
    int rank = 0;
    const char* waiting_at = nullptr;
    // What it brought to a warp operation.
    unsigned mask = 0;
    Combine combine = nullptr;
    void* operand = nullptr;
  };
  /// Sets of lanes.
  struct Warp {
    unsigned alive = 0;
    unsigned runnable = 0;
    unsigned converging = 0;
  };
  struct Barrier {
    int expected = 0;
    Tally arrived{};
    Tally result{};
  };

  /// A block of the cluster.
  struct Member {
    Index index{};
    int alive = 0;
    std::array<Barrier, 16> barriers;
  };

  void start_threads(const std::function<void()>& thread_body);
  bool pick_thread();
  void retire_thread();
  void suspend(const char* waiting_at);
  bool finish_converging(int first_thread, unsigned mask);
  bool open_if_full(Barrier& barrier, int alive);
  std::string describe_deadlock();
  Member& member() { return members_[threads_[thread].rank]; }
  Warp& warp() { return warps_[thread / kWarpSize]; }
  unsigned lane_bit() const { return 1U << (thread % kWarpSize); }

  const AddressSpace& memory_;
  std::minstd_rand random_;
  Index cluster_;
  std::vector<Member> members_;
  int block_threads_;
  int block_stride_;
  std::vector<Thread> threads_;
  std::vector<Warp> warps_;
  int alive_ = 0;
  bool leave_warp_ = false;
  Barrier cluster_barrier_;
  StackPool& stack_pool_;
  std::map<const void*, std::vector<int>> sleepers_;
  DeferredWork deferred_;
  boost::context::fiber scheduler_;
  std::optional<std::string> fault_;
};

}  // namespace hone::host
