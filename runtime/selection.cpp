#include "runtime/selection.hpp"

#include <algorithm>
#include <set>

#include "core/config.hpp"
#include "core/fail.hpp"
#include "device/launch_rules.hpp"
#include "runtime/code_digest.hpp"
#include "runtime/range_lookup.hpp"

namespace hone {
namespace {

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

/// `device` as the card behind a key, if that is another kind of the same architecture.
std::optional<DeviceInfo> sibling_named(const std::string& key, DeviceInfo device) {
  const std::optional<DeviceInfo> other = DeviceInfo::from_key(key);
  if (!other || key == device.key() || other->target() != device.target()) return std::nullopt;
  device.name = other->name;
  device.sm_count = other->sm_count;
  return device;
}

bool runs_alike(const Problem& problem, const Config& config, const DeviceInfo& one,
                const DeviceInfo& other) try {
  const auto work_on = [&](const DeviceInfo& device) {
    const Plan plan = problem.op().plan(problem, config, device);
    std::string text = steps_text(plan);
    for (const Kernel& kernel : plan.kernels()) text += kernel.digest(device.is_host);
    return text;
  };
  return work_on(one) == work_on(other);
} catch (const Error&) {
  return false;
}

/// One choice of a config. Each take_...() is true if it has made the decision.
class Selection {
 public:
  Selection(const Problem& problem, Layers& layers, const Freshness& freshness,
            KernelStore* kernels)
      : problem_(problem),
        op_(problem.op()),
        device_(freshness.device),
        layers_(layers),
        freshness_(freshness),
        kernels_(kernels) {}

  Decision decide() && {
    if (!op_.is_proven()) find_wrong_defaults();
    if (take_exact()) return std::move(decision_);
    space_ = op_.space(problem_, device_);
    fallback_ = op_.default_config(problem_, device_);
    may_fall_back_ = !decision_.wrong_defaults.contains(fallback_) && has_binaries(fallback_);
    if (!take_range(device_) && !take_nearest(layers_.near(problem_, device_)) && !take_siblings())
      decision_.choice = {fallback_, Origin::fallback, ""};
    return std::move(decision_);
  }

 private:
  void note(const Layers::Found& found, const std::string& what) {
    const ResultKey& key = found.result.key;
    decision_.reasons.push_back(fmt::format("The result for {}{} ({}) {}", key.shape,
                                            key.device == device_.key() ? "" : " on " + key.device,
                                            found.source, what));
  }

  /// A kernel that is wrong on one card is not to be trusted on another.
  void find_wrong_defaults() {
    const auto learn_from = [&](const Result& result, const std::string& shape) {
      if (result.key.op != op_.key() || !result.coverage || !result.coverage->wrong_default) return;
      if (decision_.wrong_defaults.emplace(*result.coverage->wrong_default, shape).second) {
        decision_.reasons.push_back(
            fmt::format("The default config {} was wrong at {}, and so may not run as the default",
                        to_string(*result.coverage->wrong_default), shape));
      }
    };
    std::vector<DeviceInfo> devices = {device_};
    for (const auto& [unlikeness, sibling] : siblings()) devices.push_back(sibling);
    for (const DeviceInfo& device : devices) {
      for (const Layers::Found& found : layers_.near(problem_, device))
        learn_from(found.result, found.result.key.shape);
      for (const Layers::FoundRange& found : layers_.ranges(op_, device))
        learn_from(found.range.result_of(0), found.range.key.shape);
    }
  }

  /// By how far their numbers of SMs are from this card's.
  std::multimap<int, DeviceInfo> siblings() const {
    std::multimap<int, DeviceInfo> all;
    for (const std::string& key :
         device_.is_host ? std::set<std::string>() : layers_.devices_with_results(op_)) {
      if (const std::optional<DeviceInfo> sibling = sibling_named(key, device_))
        all.emplace(std::abs(sibling->sm_count - device_.sm_count), *sibling);
    }
    return all;
  }

  bool has_binaries(const Config& config) const {
    return kernels_ == nullptr || freshness_.compiler ||
           kernels_->has_all(op_.plan(problem_, config, device_).kernels());
  }

  bool is_runnable(const Layers::Found& found, const Config& config) {
    if (has_binaries(config)) return true;
    note(found, "needs a binary that no cache has");
    return false;
  }

  bool take(const Layers::Found& found, Config config, Origin origin) {
    decision_.choice = {std::move(config), origin, found.result.key.shape, found.source};
    decision_.covered_scalars = covered_scalars(op_, found.result);
    return true;
  }

  bool take_exact() {
    const auto exact = layers_.exact(problem_, device_, [&](const Layers::Found& found) {
      const std::optional<std::string> why = freshness_.why_stale(problem_, found.result);
      if (why) note(found, "is stale by its " + *why);
      return !why && is_runnable(found, found.result.config);
    });
    return exact && take(*exact, exact->result.config, Origin::tuned);
  }

  /// Among equally near results, that of the card with the most similar number of SMs lends.
  bool take_siblings() {
    const std::multimap<int, DeviceInfo> siblings = this->siblings();
    std::vector<Layers::Found> same;
    std::vector<Layers::Found> similar;
    for (const auto& [unlikeness, sibling] : siblings) {
      for (Layers::Found& found : layers_.near(problem_, sibling))
        (found.distance == 0 ? same : similar).push_back(std::move(found));
    }
    std::ranges::stable_sort(similar, {}, &Layers::Found::distance);
    return take_nearest(same) ||
           std::ranges::any_of(siblings,
                               [&](const auto& each) { return take_range(each.second); }) ||
           take_nearest(similar);
  }

  /// Of the device's ranges that have the problem, the one with the nearest sample goes first.
  bool take_range(const DeviceInfo& device) {
    std::multimap<double, std::pair<Layers::FoundRange, Config>> around;
    for (Layers::FoundRange& found : layers_.ranges(op_, device)) {
      const std::optional<ShapeRange> shapes = shapes_of(found.range, op_);
      if (!shapes || !shapes->contains(problem_)) continue;
      const Config sizes = shapes->sizes_of(problem_);
      const double distance = octaves_between(sizes, sample_for(found.range, sizes).sizes);
      around.emplace(distance, std::pair(std::move(found), sizes));
    }
    return std::ranges::any_of(around, [&](const auto& each) {
      return take_member(each.second.first, each.second.second, device);
    });
  }

  bool take_member(const Layers::FoundRange& found, const Config& sizes, const DeviceInfo& device) {
    const Range& range = found.range;
    const bool is_own = range.key.device == device_.key();
    const std::string name = fmt::format("The range {}{} ({})", range.key.shape,
                                         is_own ? "" : " on " + range.key.device, found.source);
    Freshness theirs = freshness_;
    theirs.device = device;
    if (const auto why = theirs.why_stale(op_, range)) {
      decision_.reasons.push_back(fmt::format("{} is stale by its {}", name, *why));
      return false;
    }
    std::vector<std::size_t> valid;
    for (std::size_t member = 1; member < range.members.size(); ++member) {
      if (space_.contains(borrow(space_, fallback_, range.members[member].config)))
        valid.push_back(member);
    }
    const RangeSample& sample = sample_for(range, sizes, valid);
    if (may_fall_back_ && is_too_unlike(range, sample, sizes)) {
      decision_.reasons.push_back(
          fmt::format("{} has this shape, but its nearest sample, {}, is far off and has another "
                      "default config. So the default runs",
                      name, to_string(sample.sizes)));
      return take_from(found, 0, fallback_);
    }
    for (const std::size_t member : ranking_at(sample)) {
      std::optional<Config> config =
          member > 0 ? lent_by({range.result_of(member), found.source}) : fallback_;
      if (!config || (member == 0 && !may_fall_back_)) continue;
      decision_.reasons.push_back(
          fmt::format("{} has this shape. Its config {} takes {:.1f} us at {}", name, member,
                      *sample.times_us[member], to_string(sample.sizes)));
      return take_from(found, member, std::move(*config));
    }
    return false;
  }

  /// Sparse samples, as of several sizes at once, would otherwise undo a default that fits the
  /// shape.
  bool is_too_unlike(const Range& range, const RangeSample& sample, const Config& sizes) const {
    constexpr double kNearOctaves = 0.5;
    return octaves_between(sizes, sample.sizes) > kNearOctaves &&
           has_another_default(op_, shapes_of(range, op_)->at(sample.sizes).to_string(), fallback_,
                               device_);
  }

  bool take_from(const Layers::FoundRange& found, std::size_t member, Config config) {
    const Range& range = found.range;
    take({range.result_of(member), found.source}, std::move(config),
         range.key.device == device_.key() ? Origin::range : Origin::sibling);
    decision_.choice.tuned_shape = range.key.shape;
    decision_.range = range;
    return true;
  }

  /// What a result gives this problem. Nothing, with the reason noted, if that may not run.
  std::optional<Config> lent_by(const Layers::Found& found) {
    const Result& result = found.result;
    const std::optional<DeviceInfo> sibling = sibling_named(result.key.device, device_);
    Freshness theirs = freshness_;
    theirs.device = sibling.value_or(device_);
    if (const auto why = op_.is_proven() ? std::nullopt : why_unchecked(problem_, result, theirs)) {
      note(found, *why);
      return std::nullopt;
    }
    // With as many SMs, this very problem has been checked with this very code.
    const bool is_trusted = sibling && sibling->sm_count == device_.sm_count &&
                            result.key.shape == problem_.to_string() &&
                            !theirs.why_stale(problem_, result);
    Config config = borrow(space_, fallback_, result.config, is_trusted);
    if (const auto reason = why_unfit(problem_, space_, config, device_)) {
      note(found, "cannot lend its config, since " + *reason);
      return std::nullopt;
    }
    if (sibling && !op_.is_proven() && !runs_alike(problem_, config, *sibling, device_)) {
      note(found, "was checked with other launches than this GPU would get");
      return std::nullopt;
    }
    return is_runnable(found, config) ? std::optional(std::move(config)) : std::nullopt;
  }

  bool take_nearest(const std::vector<Layers::Found>& lenders) {
    for (const Layers::Found& found : lenders) {
      const ResultKey& key = found.result.key;
      if (may_fall_back_ && has_another_default(op_, key.shape, fallback_, device_)) {
        note(found, "is the nearest, but too unlike: its default config is another");
        return false;
      }
      std::optional<Config> config = lent_by(found);
      if (!config) continue;
      if (found.distance > 0)
        note(found, "is the nearest. Here " + differences(problem_, key.shape));
      if (key.device == device_.key())
        return take(found, std::move(*config),
                    found.distance == 0 ? Origin::stale : Origin::nearest);
      note(found, "is lent, since that GPU has this one's architecture");
      return take(found, std::move(*config), Origin::sibling);
    }
    return false;
  }

  const Problem& problem_;
  const Op& op_;
  const DeviceInfo& device_;
  Layers& layers_;
  const Freshness& freshness_;
  KernelStore* kernels_;
  Space space_;
  Config fallback_;
  bool may_fall_back_ = false;
  Decision decision_;
};

}  // namespace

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
  return Selection(problem, layers, freshness, kernels).decide();
}

}  // namespace hone
