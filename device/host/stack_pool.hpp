#pragma once

#include <boost/context/stack_context.hpp>

#include "core/host_abi.hpp"

namespace hone::host {

/// A stack for each thread of a block, in one mapping, with a guard page below each.
class StackPool {
 public:
  static constexpr int kMaxThreads = 1024;

  /// Hands one of the stacks to a fiber, in the form that Boost.Context asks for.
  struct Lease {
    boost::context::stack_context stack;

    boost::context::stack_context allocate() const { return stack; }
    void deallocate(boost::context::stack_context& /*stack*/) const {}
  };

  StackPool();
  ~StackPool();
  StackPool(const StackPool&) = delete;
  StackPool& operator=(const StackPool&) = delete;

  Lease lease(int thread);
  Range range() const;

 private:
  char* memory_;
  int guarded_ = 0;
};

}  // namespace hone::host
