#pragma once

#include <boost/context/stack_context.hpp>

#include "core/host_abi.hpp"

namespace hone::host {

/// A stack for each thread of a block or cluster, in one mapping, with a guard page below each.
class StackPool {
 public:
  /// Hands one of the stacks to a fiber, in the form that Boost.Context asks for.
  struct Lease {
    boost::context::stack_context stack;

    boost::context::stack_context allocate() const { return stack; }
    void deallocate(boost::context::stack_context& /*stack*/) const {}
  };

  explicit StackPool(int threads);
  ~StackPool();
  StackPool(const StackPool&) = delete;
  StackPool& operator=(const StackPool&) = delete;

  int threads() const { return threads_; }
  Lease lease(int thread);
  Range range() const;

 private:
  int threads_;
  char* memory_;
  int guarded_ = 0;
};

}  // namespace hone::host
