// The parts of a manifest that say what problems there are, and what configs.
#pragma once

#include "catalog/manifest/entry.hpp"
#include "catalog/manifest/manifest.hpp"

namespace hone::manifest {

/// The names that expressions may use.
struct Names {
  std::vector<std::string> fields;
  std::vector<std::string> all;  ///< The fields, then the parameters.
};

/// Fills in the fields, the parameters, the constraints, the constants and the suites.
Names read_space(const Entry& root, Manifest& manifest);

}  // namespace hone::manifest
