#pragma once

#include "catalog/manifest/manifest.hpp"

namespace hone::manifest {

/// The first config that meets the constraints, given the `values` of the fields and scalars.
/// Throws, naming the constraint that is most in the way, if there is none.
Config first_valid_config(const Manifest& manifest, Config values);

}  // namespace hone::manifest
