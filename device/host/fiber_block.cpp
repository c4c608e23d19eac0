#include "device/host/fiber_block.hpp"

#include <fmt/format.h>

#include <atomic>
#include <bit>

#include "hone/op/integers.hpp"

namespace hone::host {
namespace {

constexpr unsigned kMostAccessesInATurn = 512;
// Turns end within a warp. Only one in this many moves on to another, which ends a spin-wait.
constexpr unsigned kTurnsPerWarp = 256;

std::string show(Index index) { return fmt::format("({},{},{})", index.x, index.y, index.z); }

Index unflatten(unsigned id, Index size) {
  return {id % size.x, id / size.x % size.y, id / size.x / size.y};
}

int volume(Index size) { return static_cast<int>(size.x * size.y * size.z); }

StackPool& stack_pool_for(int threads) {
  thread_local std::optional<StackPool> pool;
  if (!pool || pool->threads() < threads) pool.emplace(std::max(threads, 1024));
  return *pool;
}

}  // namespace

FiberBlock::FiberBlock(Index grid, Index size, Index cluster, const AddressSpace& memory,
                       std::uint64_t seed)
    : memory_(memory),
      random_(seed),
      cluster_(cluster),
      members_(volume(cluster)),
      block_threads_(volume(size)),
      block_stride_(static_cast<int>(round_up(block_threads_, 128))),
      threads_((members_.size() - 1) * block_stride_ + block_threads_),
      warps_((threads_.size() + kWarpSize - 1) / kWarpSize),
      stack_pool_(stack_pool_for(static_cast<int>(threads_.size()))) {
  grid_size = grid;
  block_size = size;
  cluster_blocks = volume(cluster);
  stacks = stack_pool_.range();
  ranges = memory.ranges.data();
  range_count = static_cast<int>(memory.ranges.size());
  for (int id = 0; id < std::ssize(threads_); ++id) {
    threads_[id].index = unflatten(id % block_stride_, size);
    threads_[id].rank = id / block_stride_;
  }
}

void FiberBlock::start_threads(const std::function<void()>& thread_body) {
  alive_ = cluster_blocks * block_threads_;
  for (thread = 0; thread < std::ssize(threads_); ++thread) {
    if (thread % block_stride_ >= block_threads_) continue;
    threads_[thread].fiber = {std::allocator_arg, stack_pool_.lease(thread),
                              [this, &thread_body](boost::context::fiber&& scheduler) {
                                scheduler_ = std::move(scheduler);
                                thread_body();
                                retire_thread();
                                return std::move(scheduler_);
                              }};
    warp().runnable = warp().alive |= lane_bit();
  }
  thread = 0;
  leave_warp_ = true;
  cluster_barrier_ = {};
  deferred_.clear();
}

std::optional<std::string> FiberBlock::run(Index cluster_index,
                                           const std::function<void()>& thread_body) {
  static std::atomic<std::uint64_t> blocks_run = 0;
  serial = ++blocks_run;
  for (int id = 0; id < cluster_blocks; ++id) {
    const Index within = unflatten(id, cluster_);
    members_[id] = {
        .index = {cluster_index.x * cluster_.x + within.x, cluster_index.y * cluster_.y + within.y,
                  cluster_index.z * cluster_.z + within.z},
        .alive = block_threads_};
  }
  start_threads(thread_body);
  while (!fault_ && pick_thread()) {
    thread_index = threads_[thread].index;
    rank = threads_[thread].rank;
    block_index = members_[rank].index;
    boost::context::fiber& fiber = threads_[thread].fiber;
    fiber = std::move(fiber).resume();
  }
  if (!fault_ && alive_ > 0) fault_ = describe_deadlock();
  if (fault_) {
    // Unwinds those that are still waiting, while all that they refer to exists.
    for (Thread& unfinished : threads_) unfinished.fiber = {};
    return fmt::format("block {}, thread {}: {}", show(member().index),
                       show(threads_[thread].index), *fault_);
  }
  if (const char* kind = deferred_.unfinished()) {
    return fmt::format("block {}: it ended without waiting for a {}", show(block_index), kind);
  }
  return std::nullopt;
}

bool FiberBlock::pick_thread() {
  std::size_t chosen = thread / kWarpSize;
  if (leave_warp_ || warps_[chosen].runnable == 0) {
    leave_warp_ = false;
    chosen = random_() % warps_.size();
    for (std::size_t tried = 0; warps_[chosen].runnable == 0;
         chosen = (chosen + 1) % warps_.size()) {
      if (++tried == warps_.size()) return false;
    }
  }
  const int start = static_cast<int>(random_() % kWarpSize);
  const int lane =
      (start + std::countr_zero(std::rotr(warps_[chosen].runnable, start))) % kWarpSize;
  thread = static_cast<int>(chosen) * kWarpSize + lane;
  return true;
}

void FiberBlock::suspend(const char* waiting_at) {
  threads_[thread].waiting_at = waiting_at;
  if (waiting_at != nullptr) warp().runnable &= ~lane_bit();
  scheduler_ = std::move(scheduler_).resume();
}

void FiberBlock::yield() {
  accesses_until_switch = static_cast<int>(1 + random_() % kMostAccessesInATurn);
  leave_warp_ = random_() % kTurnsPerWarp == 0;
  suspend(nullptr);
}

// Neither a warp operation nor __syncthreads waits for a thread that has exited.
void FiberBlock::retire_thread() {
  warp().alive &= ~lane_bit();
  warp().runnable &= ~lane_bit();
  --alive_;
  --member().alive;
  const int first = thread / kWarpSize * kWarpSize;
  for (int lane = 0; lane < kWarpSize && warp().converging != 0; ++lane) {
    if ((warp().converging >> lane & 1) != 0) finish_converging(first, threads_[first + lane].mask);
  }
  open_if_full(member().barriers[0], member().alive);
  open_if_full(cluster_barrier_, alive_);
}

void FiberBlock::converge(unsigned mask, const char* name, Combine combine, void* mine) {
  if ((mask & lane_bit()) == 0) fault("a lane is not in the mask of its own warp operation");
  Thread& self = threads_[thread];
  self.mask = mask;
  self.combine = combine;
  self.operand = mine;
  warp().converging |= lane_bit();
  if (!finish_converging(thread / kWarpSize * kWarpSize, mask)) suspend(name);
}

bool FiberBlock::finish_converging(int first_thread, unsigned mask) {
  const unsigned members = mask & warp().alive;
  if ((warp().converging & members) != members) return false;
  const Combine combine = threads_[first_thread + std::countr_zero(members)].combine;
  std::array<void*, kWarpSize> operands{};
  for (int lane = 0; lane < kWarpSize; ++lane) {
    if ((members >> lane & 1) == 0) continue;
    const Thread& other = threads_[first_thread + lane];
    // It is in another operation, from which it may yet come to this one.
    if (other.mask != mask || other.combine != combine) return false;
    operands[lane] = other.operand;
  }
  if (combine != nullptr) combine(operands.data());
  warp().converging &= ~members;
  warp().runnable |= members;
  return true;
}

Tally FiberBlock::barrier(int id, int threads, bool vote) {
  if (id < 0 || id >= std::ssize(member().barriers))
    fault("a barrier's number is not from 0 to 15");
  Barrier& barrier = member().barriers[id];
  if (barrier.arrived.threads > 0 && barrier.expected != threads) {
    fault("threads disagree on how many a barrier is for");
  }
  barrier.expected = threads;
  ++barrier.arrived.threads;
  barrier.arrived.votes += vote ? 1 : 0;
  if (!open_if_full(barrier, member().alive))
    sleep(&barrier, threads == 0 ? "__syncthreads" : "a named barrier");
  return barrier.result;
}

void FiberBlock::cluster_barrier() {
  ++cluster_barrier_.arrived.threads;
  if (!open_if_full(cluster_barrier_, alive_)) sleep(&cluster_barrier_, "a cluster's barrier");
}

bool FiberBlock::open_if_full(Barrier& barrier, int alive) {
  if (barrier.arrived.threads != (barrier.expected == 0 ? alive : barrier.expected)) return false;
  barrier.result = std::exchange(barrier.arrived, {});
  wake(&barrier);
  return true;
}

void FiberBlock::sleep(const void* address, const char* name) {
  sleepers_[address].push_back(thread);
  suspend(name);
}

void FiberBlock::wake(const void* address) {
  const auto found = sleepers_.find(address);
  if (found == sleepers_.end()) return;
  for (const int id : found->second) warps_[id / kWarpSize].runnable |= 1U << (id % kWarpSize);
  found->second.clear();
}

void* FiberBlock::defer(Queue queue, Deferred work, std::size_t payload_bytes) {
  return deferred_.defer(queue, work, payload_bytes);
}

void FiberBlock::fault(const char* what) {
  fault_ = what;
  suspend("a fault");
}

void FiberBlock::bad_access(std::uintptr_t address, std::size_t bytes, bool write) {
  fault(memory_.describe(address, bytes, write).c_str());
}

std::string FiberBlock::describe_deadlock() {
  std::map<std::string_view, int> waiting;
  for (int id = static_cast<int>(threads_.size()) - 1; id >= 0; --id) {
    if (!threads_[id].fiber) continue;
    ++waiting[threads_[id].waiting_at];
    thread = id;
  }
  std::vector<std::string> places;
  places.reserve(waiting.size());
  for (const auto& [place, count] : waiting)
    places.push_back(fmt::format("{} at {}", count, place));
  const int total = cluster_blocks * block_threads_;
  return fmt::format("deadlock at {}. Of {} threads, {} have exited and the rest wait: {}",
                     threads_[thread].waiting_at, total, total - alive_, fmt::join(places, ", "));
}

}  // namespace hone::host
