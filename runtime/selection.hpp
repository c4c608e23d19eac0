// Which config a problem runs with.
#pragma once

#include <functional>

#include "compiler/compiler.hpp"
#include "core/op.hpp"
#include "runtime/optional_cache.hpp"

namespace hone {

ResultKey result_key(const Problem& problem, const DeviceInfo& device);

/// What a result for this plan would be tuned with here and now. `gemm_library` is called only if
/// the plan has a GEMM.
Provenance provenance_of(const Plan& plan, const DeviceInfo& device, const Compiler& compiler,
                         const std::function<std::string()>& gemm_library);

/// Whether a stored result was tuned with what its plan would use today.
using IsFresh = std::function<bool(const Result&)>;

/// The result for this very problem, else that of the nearest one, else the default. A stale or
/// nearest result lends only the parameters that cannot affect accuracy, and only if the config is
/// then valid for this problem.
Choice choose_config(const Problem& problem, const DeviceInfo& device, OptionalCache& cache,
                     const IsFresh& is_fresh);

}  // namespace hone
