#pragma once

#include "catalog/manifest/callers_data.hpp"
#include "catalog/manifest/manifest.hpp"

namespace hone::manifest {

struct FromCaller {
  const CallersData* data = nullptr;
  bool has_expected = false;  ///< For just this problem, with these scalars.
};

/// Checks against the manifest's reference, which runs with the parameters of `default_config`.
std::vector<Check> make_checks(const Manifest& manifest, const Problem& problem,
                               const Config& default_config, FromCaller caller);

}  // namespace hone::manifest
