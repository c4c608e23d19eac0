// The part of a manifest that says what runs.
#pragma once

#include "catalog/manifest/read_space.hpp"

namespace hone::manifest {

/// `keys`, and those that a step takes from the top level if it leaves them out.
std::vector<std::string> with_launch_keys(std::vector<std::string> keys);

/// Fills in the steps, the reference and their sources. `own_arguments` are what a kernel takes if
/// its step lists none.
void read_steps(const Entry& root, const Names& names, const std::vector<Variable>& own_arguments,
                Manifest& manifest);

}  // namespace hone::manifest
