// NVRTC has no standard library, and kernels written for nvcc expect some of one.
#pragma once

#include "hone/op/source.hpp"

namespace hone {

/// The stand-ins, by the names that sources include them by.
const std::vector<SourceTree::File>& standard_headers();
const std::string& standard_headers_digest();

/// Such headers take seconds to parse, and declare int64_t in their own way.
bool builds_on_libcudacxx(const Kernel& kernel);

}  // namespace hone
