#pragma once

#include "catalog/manifest/manifest.hpp"

namespace hone::manifest {

/// Source that compiles, after the kernel's own and hone_signature.h, only if the kernel takes the
/// call's arguments and its variables are of their types. Its messages start with `label`.
std::string signature_demands(const KernelCall& call, const std::string& label);

/// The same without their messages, so it is equal for calls that differ only in their values.
std::string signature_conditions(const KernelCall& call);

}  // namespace hone::manifest
