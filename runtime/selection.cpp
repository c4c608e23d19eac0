#include "runtime/selection.hpp"

#include <algorithm>
#include <set>

#include "core/hash.hpp"

namespace hone {
namespace {

/// `base` with those of the lender's values that are safe on any problem.
Config borrow(const Space& space, Config base, const Config& lender) {
  for (const Parameter& parameter : space.parameters) {
    const auto lent = lender.find(parameter.name);
    if (!parameter.affects_accuracy && lent != lender.end()) base[parameter.name] = lent->second;
  }
  return base;
}

std::optional<double> distance_to(const Problem& problem, const std::string& shape) {
  try {
    return problem.distance(Problem::parse(problem.op(), shape));
  } catch (const Error&) {
    return std::nullopt;  // Another release stored it, with fields that this one does not have.
  }
}

}  // namespace

ResultKey result_key(const Problem& problem, const DeviceInfo& device) {
  return {problem.op().name(), device.key(), problem.to_string()};
}

Provenance provenance_of(const Plan& plan, const DeviceInfo& device, const Compiler& compiler,
                         const std::function<std::string()>& gemm_library) {
  std::set<std::string> digests;
  for (const Kernel& kernel : plan.kernels()) digests.insert(kernel.source_digest(device.is_host));
  std::string libraries = compiler.version().value_or("no compiler");
  if (plan.uses_gemm()) libraries += "; " + gemm_library();
  return {digest(std::vector<std::string_view>(digests.begin(), digests.end())), libraries};
}

Choice choose_config(const Problem& problem, const DeviceInfo& device, OptionalCache& cache,
                     const IsFresh& is_fresh) {
  const Op& op = problem.op();
  const Space space = op.space(problem, device);
  const ResultKey key = result_key(problem, device);
  const auto exact = cache.attempt([&](Cache& opened) { return opened.result(key); });
  if (exact && space.contains(exact->config) && is_fresh(*exact)) {
    return {exact->config, Origin::tuned, key.shape};
  }

  const Config fallback = op.default_config(problem, device);
  Choice best{fallback, Origin::fallback, ""};
  std::optional<double> best_distance;
  for (const Result& result :
       cache.attempt([&](Cache& opened) { return opened.results(key.op, key.device); })) {
    const std::optional<double> distance = distance_to(problem, result.key.shape);
    if (!distance || (best_distance && *distance >= *best_distance)) continue;
    Config config = borrow(space, fallback, result.config);
    if (!space.contains(config)) continue;
    best = {std::move(config), *distance == 0 ? Origin::stale : Origin::nearest, result.key.shape};
    best_distance = distance;
  }
  return best;
}

}  // namespace hone
