#pragma once

#include "catalog/manifest/manifest.hpp"

namespace hone::manifest {

/// Checks against the manifest's reference, which runs with the parameters of `default_config`.
std::vector<Check> make_checks(const Manifest& manifest, const Problem& problem,
                               const Config& default_config);

}  // namespace hone::manifest
