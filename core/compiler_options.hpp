#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hone/op/source.hpp"

namespace hone {

/// A user's option, spelt as both NVRTC and nvcc take it. Empty if hone's own options cover it.
/// Throws unless it is known to change only the code. Others could read files that are in no key,
/// or run programs, and nvcc hands its options to a shell.
std::string checked_compiler_option(std::string_view option);

/// Those of a kernel's options that its compiler is given, each checked.
std::vector<std::string> compiler_options(const Kernel& kernel, bool for_host);

}  // namespace hone
