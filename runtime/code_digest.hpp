#pragma once

#include <string>

#include "hone/op/plan.hpp"
#include "runtime/kernel_store.hpp"

namespace hone {

/// A plan's launches and GEMMs with their sizes, arguments and order, but without their kernels.
std::string steps_text(const Plan& plan);

/// A digest of all that a GPU does for a plan: its steps, and its kernels' machine code. Comments,
/// names and paths are no part of it. It compiles the kernels that `kernels` lacks.
std::string code_digest(const Plan& plan, KernelStore& kernels);

}  // namespace hone
