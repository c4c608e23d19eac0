// T1, the input format that Kernel Tuner, KTT and the Autotuning Association's benchmarks share.
#pragma once

#include "catalog/manifest/entry.hpp"

namespace hone::manifest {

bool is_t1(const Entry& root);

/// The same as a manifest. It refuses what would change the kernel's meaning if it were left out,
/// and adds a warning for each other part that it does not honour.
Json manifest_of_t1(const Entry& root, std::vector<std::string>& warnings);

}  // namespace hone::manifest
