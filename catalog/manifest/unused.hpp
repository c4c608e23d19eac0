// What a manifest names and nothing uses. Most often it is a misspelling.
#pragma once

#include "catalog/manifest/manifest.hpp"

namespace hone::manifest {

/// One for each parameter or constant that reaches neither a source nor a launch.
std::vector<std::string> unused_macro_warnings(const Manifest& manifest);

/// Throws if an argument with the role `constant` fills no variable in the steps' sources.
void refuse_unused_constants(const Manifest& manifest);

}  // namespace hone::manifest
