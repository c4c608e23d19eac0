#pragma once

#include <string>
#include <vector>

#include "hone/op/dtype.hpp"
#include "hone/op/integers.hpp"

namespace hone {

/// One of a checkpoint's tensors, contiguous.
struct NamedTensor {
  std::string name;
  DType type;
  std::vector<i64> extents;
  const void* data;
  bool is_on_device = false;  ///< In the dispatcher's memory rather than the CPU's.
};

}  // namespace hone
