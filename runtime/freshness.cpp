#include "runtime/freshness.hpp"

#include <set>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "runtime/code_digest.hpp"

namespace hone {
namespace {

constexpr std::string_view kUnknownLibrary = "; no GEMM library";

bool has_same_code(const Problem& problem, const Result& result, const Freshness& freshness) {
  try {
    return !result.code.empty() && result.code == freshness.code(problem, result.config);
  } catch (const Error&) {
    return false;  // It does not compile, or this process cannot compile it.
  }
}

}  // namespace

Provenance Freshness::provenance(const Problem& problem, const Config& config) const {
  const Plan plan = problem.op().plan(problem, config, device);
  std::set<std::string> files;
  std::set<std::string> digests;
  for (const Kernel& kernel : plan.kernels()) {
    if (files.insert(kernel.file).second) digests.insert(kernel.source_digest(device.is_host));
  }
  std::string libraries = compiler.value_or("no compiler");
  if (plan.uses_gemm() && compiler) {
    const std::optional<std::string> gemms = gemm_library();
    libraries += gemms ? "; " + *gemms : std::string(kUnknownLibrary);
  }
  return {digest(std::vector<std::string_view>(digests.begin(), digests.end())), libraries};
}

std::string Freshness::code(const Problem& problem, const Config& config) const {
  if (kernels == nullptr || device.is_host || !problem.op().is_proven()) return {};
  return code_digest(problem.op().plan(problem, config, device), *kernels);
}

std::optional<std::string> Freshness::why_stale(const Problem& problem,
                                                const Result& result) const {
  if (result.key.op != problem.op().key())
    return "sources: its manifest or its source files have changed";
  if (!problem.op().is_proven() && !result.coverage)
    return "checks: it was tuned by a release that did not try harder data or other shapes";
  if (const auto reason = problem.op().space(problem, device).violation(result.config))
    return "config: it is no longer valid, since " + *reason;
  const Provenance today = provenance(problem, result.config);
  if (result.provenance.sources != today.sources && !has_same_code(problem, result, *this))
    return "sources: its kernels have changed";
  if (!compiler || result.provenance.libraries == today.libraries) return std::nullopt;
  if (today.libraries.ends_with(kUnknownLibrary) &&
      result.provenance.libraries.starts_with(*compiler + ";"))
    return std::nullopt;
  return fmt::format("libraries: it was tuned with {}, and here is {}", result.provenance.libraries,
                     today.libraries);
}

std::optional<std::string> Freshness::why_stale(const Op& op, const Range& range) const try {
  for (std::size_t member = 0; member < range.members.size(); ++member) {
    const Result result = range.result_of(member);
    if (auto why = why_stale(Problem::parse(op, result.key.shape), result)) return why;
  }
  return std::nullopt;
} catch (const Error& error) {
  return fmt::format("shape: {}", error.what());
}

Freshness freshness_for(const DeviceInfo& device, std::optional<std::string> compiler,
                        KernelStore* kernels) {
  return {device, std::move(compiler), [device] { return gemm_library_of(device); }, kernels};
}

}  // namespace hone
