#pragma once

#include <set>

#include "hone/op/source.hpp"

namespace hone::manifest {

/// The files of the kernel library that a source reads if it includes `headers`. Those that are not
/// the library's are passed over. A user calls templates/common "hone", as in <hone/kernels.cuh>.
std::vector<SourceTree::File> library_files(const std::set<std::string>& headers);

}  // namespace hone::manifest
