#pragma once

#include <string>
#include <vector>

namespace hone {

/// What the compiler reports of a kernel. All zero for the host device.
struct Resources {
  int registers = 0;
  int spill_bytes = 0;  ///< Stores and loads together.
  int stack_bytes = 0;
  int static_shared_bytes = 0;
  int launch_bound = 0;  ///< The most threads that its source allows a block; 0 if it does not say.
};

/// A compiled kernel: a cubin, or a shared object for the host device.
struct Binary {
  std::string image;
  Resources resources = {};
  std::string symbol = {};                  ///< The kernel's name in a cubin, which may be mangled.
  std::vector<std::string> variables = {};  ///< Likewise, the names of Kernel::variables.
};

}  // namespace hone
