#include "device/host/address_space.hpp"

#include <fmt/format.h>

namespace hone::host {

void AddressSpace::add(std::string name, Range range) {
  names.push_back(std::move(name));
  ranges.push_back(range);
}

std::string AddressSpace::describe(std::uintptr_t address, std::size_t bytes, bool write) const {
  const std::string access = fmt::format("{} of {} bytes", write ? "write" : "read", bytes);
  std::uintptr_t nearest_gap = std::uintptr_t{1} << 20;
  std::string message = fmt::format("out-of-bounds {} at {:#x}", access, address);
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    const Range& range = ranges[i];
    if (range.holds(address, bytes)) {
      return fmt::format("{} into {}, which is read-only", access,
                         names[i].empty() ? "a constant" : names[i]);
    }
    const std::uintptr_t gap =
        address < range.start ? range.start - address : address + bytes - range.start - range.bytes;
    if (gap >= nearest_gap || names[i].empty()) continue;
    nearest_gap = gap;
    message = fmt::format("out-of-bounds {} at offset {} of {}, which has {} bytes", access,
                          static_cast<std::intptr_t>(address - range.start), names[i], range.bytes);
  }
  return message;
}

}  // namespace hone::host
