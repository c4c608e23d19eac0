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

/// Fills in the fields, the parameters, the constants and the suites.
Names read_space(const Entry& root, Manifest& manifest);

/// The compiler sees this expression, so each value of a field in it is another kernel.
void compile_fields_in(const Expression& expression, Manifest& manifest);

/// Besides `names`, a constraint may use the scalars that the caller passes, so those come first.
void read_constraints(const Entry& root, std::vector<std::string> names, Manifest& manifest);

}  // namespace hone::manifest
