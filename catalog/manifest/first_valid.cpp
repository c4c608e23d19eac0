#include "catalog/manifest/first_valid.hpp"

#include <algorithm>
#include <bit>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone::manifest {
namespace {

/// Backtracks through the parameters in order. It applies each constraint as soon as it can, and
/// on a dead end jumps back to the last parameter that had a part in it.
class FirstValid {
 public:
  FirstValid(const Manifest& manifest, Config values)
      : manifest_(manifest), shape_(std::move(values)), due_(manifest.parameters.size() + 1) {
    for (const Expression& constraint : manifest.constraints) {
      Culprits used = 0;
      for (std::size_t at = 0; at < manifest.parameters.size(); ++at)
        used |= constraint.names().contains(manifest.parameters[at].name) ? Culprits{1} << at : 0;
      due_[std::bit_width(used)].emplace_back(&constraint, used);
    }
  }

  Config find() && {
    if (!extend(0)) return std::move(config_);
    const Expression& worst =
        *std::max_element(refusals_.begin(), refusals_.end(), [](const auto& a, const auto& b) {
           return a.second < b.second;
         })->first;
    if (steps_ > kMostSteps)
      reject(
          "{}: {} rules out the first values, and {} configs after them. List the values of a "
          "valid config first",
          worst.where(), quote(worst.text()), kMostSteps);
    reject(
        "{}: the space is empty for {}: no config meets the constraints, and {} rules out the "
        "most. Loosen it, or add values",
        worst.where(), to_string(shape_), quote(worst.text()));
  }

 private:
  static constexpr int kMostSteps = 1'000'000;

  using Culprits = std::uint64_t;  ///< A bit for each parameter.

  /// Nothing once the config is complete.
  std::optional<Culprits> extend(std::size_t level) {
    for (const auto& [constraint, used] : due_[level]) {
      if ((*constraint)(shape_, config_) != 0) continue;
      ++refusals_[constraint];
      return used;
    }
    if (level == manifest_.parameters.size()) return std::nullopt;
    const Parameter& parameter = manifest_.parameters[level];
    const Culprits own = Culprits{1} << level;
    Culprits all = 0;
    for (const Value& value : parameter.values) {
      if (++steps_ > kMostSteps) return 0;
      config_[parameter.name] = value;
      const std::optional<Culprits> culprits = extend(level + 1);
      if (!culprits || (*culprits & own) == 0) return culprits;
      all |= *culprits;
    }
    return all & ~own;
  }

  const Manifest& manifest_;
  Config shape_;
  std::vector<std::vector<std::pair<const Expression*, Culprits>>> due_;
  Config config_;
  std::map<const Expression*, int> refusals_;
  int steps_ = 0;
};

}  // namespace

Config first_valid_config(const Manifest& manifest, Config values) {
  return FirstValid(manifest, std::move(values)).find();
}

}  // namespace hone::manifest
