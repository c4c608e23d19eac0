#include "runtime/selection.hpp"

#include <set>

#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "device/launch_rules.hpp"
#include "runtime/code_digest.hpp"

namespace hone {
namespace {

constexpr std::string_view kUnknownLibrary = "; no GEMM library";

/// "n is 500, not 512".
std::string differences(const Problem& problem, const std::string& other_shape) {
  const Config other = Problem::parse(problem.op(), other_shape).values();
  const Config own = problem.values();
  std::vector<std::string> parts;
  for (const Field& field : problem.op().fields()) {
    if (field.is_ignored || own.at(field.name) == other.at(field.name)) continue;
    parts.push_back(fmt::format("{} is {}, not {}", field.name, to_string(own.at(field.name)),
                                to_string(other.at(field.name))));
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

/// An op's default follows the shape, so where it changes the best config does too, and a borrowed
/// one can be several times slower. A manifest's default is only its first valid config.
bool has_another_default(const Op& op, const std::string& shape, const Config& own_default,
                         const DeviceInfo& device) {
  return op.manifest().empty() &&
         op.default_config(Problem::parse(op, shape), device) != own_default;
}

/// Why a result of an op that is not proven says nothing of this problem; nothing if it does.
std::optional<std::string> why_unchecked(const Problem& problem, const Result& result,
                                         const Freshness& freshness) {
  const Problem tuned = Problem::parse(problem.op(), result.key.shape);
  const std::optional<std::string> stale = freshness.why_stale(tuned, result);
  if (stale && !stale->starts_with("libraries"))
    return fmt::format(
        "is stale by its {}. It is not used until `hone tune --stale` has checked it", *stale);
  const Config checked = tuned.values();
  for (const auto& [name, value] : problem.values()) {
    if (value == checked.at(name)) continue;
    const auto interval = result.coverage->fields.find(name);
    if (interval == result.coverage->fields.end())
      return fmt::format("has passed only where {} is {}", name, to_string(checked.at(name)));
    if (!interval->second.contains(static_cast<long double>(problem[name])))
      return fmt::format("has passed only where {} is from {:.0f} to {:.0f}", name,
                         interval->second.low, interval->second.high);
  }
  if (operand_bytes(problem) <= std::max(result.coverage->most_bytes, operand_bytes(tuned)))
    return std::nullopt;
  return "has passed only on smaller problems";
}

/// Why a config cannot run here, as far as that shows without a compile.
std::optional<std::string> why_unfit(const Problem& problem, const Space& space,
                                     const Config& config, const DeviceInfo& device) {
  try {
    if (auto violation = space.violation(config)) return violation;
    const Plan plan = problem.op().plan(problem, config, device);
    for (const Step& step : plan.steps()) {
      if (const auto* launch = std::get_if<Launch>(&step.work))
        check_launch_size(*launch, device, {});
    }
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

std::optional<Coverage::Intervals> covered_scalars(const Op& op, const Result& result) {
  return op.is_proven() ? std::nullopt : std::optional(result.coverage->scalars);
}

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

Freshness freshness_for(const DeviceInfo& device, std::optional<std::string> compiler,
                        KernelStore* kernels) {
  return {device, std::move(compiler), [device] { return gemm_library_of(device); }, kernels};
}

Config borrow(const Space& space, Config base, const Config& lender, bool is_trusted) {
  for (const Parameter& parameter : space.parameters) {
    const auto lent = lender.find(parameter.name);
    const bool travels = !parameter.affects_accuracy && !parameter.is_local;
    if ((is_trusted || travels) && lent != lender.end()) base[parameter.name] = lent->second;
  }
  return space.settled(std::move(base));
}

i64 operand_bytes(const Problem& problem) {
  i64 bytes = 0;
  for (const Operand& operand : problem.op().operands(problem)) bytes += operand.bytes();
  return bytes;
}

Decision choose_config(const Problem& problem, Layers& layers, const Freshness& freshness,
                       KernelStore* kernels) {
  const Op& op = problem.op();
  Decision decision;
  const auto passes_over = [&](const Layers::Found& found, const std::string& why) {
    decision.reasons.push_back(
        fmt::format("The result for {} ({}) {}", found.result.key.shape, found.source, why));
  };
  const auto has_binaries = [&](const Config& config) {
    return kernels == nullptr || freshness.compiler ||
           kernels->has_all(op.plan(problem, config, freshness.device).kernels());
  };
  const auto is_runnable = [&](const Layers::Found& found, const Config& config) {
    if (has_binaries(config)) return true;
    passes_over(found, "needs a binary that no cache has");
    return false;
  };
  const auto exact = layers.exact(problem, freshness.device, [&](const Layers::Found& found) {
    const std::optional<std::string> why = freshness.why_stale(problem, found.result);
    if (why) passes_over(found, "is stale by its " + *why);
    return !why && is_runnable(found, found.result.config);
  });
  if (exact) {
    decision.choice = {exact->result.config, Origin::tuned, exact->result.key.shape, exact->source};
    decision.covered_scalars = covered_scalars(op, exact->result);
    return decision;
  }

  const Space space = op.space(problem, freshness.device);
  const Config fallback = op.default_config(problem, freshness.device);
  const bool may_fall_back = has_binaries(fallback);
  decision.choice = {fallback, Origin::fallback, ""};
  for (const Layers::Found& found : layers.near(problem, freshness.device)) {
    const Result& result = found.result;
    if (const auto why =
            op.is_proven() ? std::nullopt : why_unchecked(problem, result, freshness)) {
      passes_over(found, *why);
      continue;
    }
    if (may_fall_back && has_another_default(op, result.key.shape, fallback, freshness.device)) {
      passes_over(found, "is the nearest, but too unlike: its default config is another");
      break;
    }
    Config config = borrow(space, fallback, result.config);
    if (const auto reason = why_unfit(problem, space, config, freshness.device)) {
      passes_over(found, "cannot lend its config, since " + *reason);
    } else if (is_runnable(found, config)) {
      if (found.distance > 0)
        passes_over(found, "is the nearest. Here " + differences(problem, result.key.shape));
      decision.choice = {std::move(config), found.distance == 0 ? Origin::stale : Origin::nearest,
                         result.key.shape, found.source};
      decision.covered_scalars = covered_scalars(op, result);
      break;
    }
  }
  return decision;
}

}  // namespace hone
