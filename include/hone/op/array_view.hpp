#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hone/op/integers.hpp"

#pragma GCC visibility push(default)
namespace hone {

/// Where the elements of an array lie, whichever library it is from.
struct ArrayView {
  std::uint64_t address = 0;
  std::string type;  ///< As array libraries name it, such as "float32" or "bool".
  std::vector<i64> extents;
  /// In elements. Nothing if they cannot be read as they lie, as in another byte order.
  std::optional<std::vector<i64>> strides;
  bool is_writable = true;

  bool is_contiguous() const;
  bool may_overlap_itself() const;
};

i64 elements_in(const std::vector<i64>& extents);

}  // namespace hone
#pragma GCC visibility pop
