#pragma once

#include <string>

#include "core/binary.hpp"

namespace hone {

/// A digest of what the GPU gets of one kernel in a cubin: its instructions, constants and
/// resources. No name is a part of it, and neither are the cubin's other kernels.
std::string machine_code_digest(const Binary& binary);

}  // namespace hone
