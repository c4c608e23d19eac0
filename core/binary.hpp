#pragma once

#include <string>

namespace hone {

/// What the compiler reports of a kernel. All zero for the host device.
struct Resources {
  int registers = 0;
  int spill_bytes = 0;  ///< Stores and loads together.
  int stack_bytes = 0;
  int static_shared_bytes = 0;
};

/// A compiled kernel: a cubin, or a shared object for the host device.
struct Binary {
  std::string image;
  Resources resources = {};
  std::string symbol = {};  ///< The kernel's name in a cubin, which may be mangled.
};

}  // namespace hone
