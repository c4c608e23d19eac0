#pragma once

#include <string>
#include <vector>

#include "core/host_abi.hpp"

namespace hone::host {

/// Memory that a launch may touch, with names for messages.
struct AddressSpace {
  std::vector<Range> ranges;
  std::vector<std::string> names;

  /// Messages do not measure a stray address from a range with no name.
  void add(std::string name, Range range);
  /// "write of 4 bytes at offset 512 of y, which has 512".
  std::string describe(std::uintptr_t address, std::size_t bytes, bool write) const;
};

}  // namespace hone::host
