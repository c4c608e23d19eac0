#pragma once

#include <string>

#include "core/binary.hpp"

namespace hone {

/// A digest of what the GPU gets of one kernel in a cubin: its instructions, __constant__ data
/// and resources. No name is a part of it, nor are __device__ variables or the other kernels.
std::string machine_code_digest(const Binary& binary);

}  // namespace hone
