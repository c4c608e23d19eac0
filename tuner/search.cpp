#include "tuner/search.hpp"

#include <algorithm>
#include <cmath>

namespace hone {
namespace {

constexpr std::size_t kRandomEvery = 6;
constexpr int kPatience = 64;
constexpr double kRealGain = 0.005;
// A space up to this size is swept for what is left; a larger one gets this many draws.
constexpr std::uint64_t kMostDraws = 20'000;

/// A parameter's other values, those listed closest to `current` first.
std::vector<Value> values_around(const Parameter& parameter, const Value& current) {
  const std::vector<Value>& values = parameter.values;
  const auto centre = std::find(values.begin(), values.end(), current) - values.begin();
  std::vector<Value> around;
  for (std::ptrdiff_t distance = 1; distance < std::ssize(values); ++distance) {
    for (const std::ptrdiff_t at : {centre + distance, centre - distance}) {
      if (at >= 0 && at < std::ssize(values)) around.push_back(values[at]);
    }
  }
  return around;
}

Config with(Config config, const Parameter& parameter, const Value& value) {
  config[parameter.name] = value;
  return config;
}

}  // namespace

StageSearch::StageSearch(const Space& space, const std::string& stage, Config start, double cost)
    : space_(space),
      parameters_(space.parameters_of(stage)),
      start_(std::move(start)),
      proposed_{start_},
      frontier_{{cost, start_}},
      best_cost_(cost) {}

void StageSearch::report(const Config& config, double cost) {
  frontier_.emplace(cost, config);
  ++reports_since_gain_;
  if (cost < best_cost_ * (1 - kRealGain)) {
    best_cost_ = cost;
    reports_since_gain_ = 0;
  }
}

bool StageSearch::stalled() const {
  return std::isfinite(best_cost_) && reports_since_gain_ >= kPatience;
}

bool StageSearch::claim(const Config& config) {
  return !proposed_.contains(config) && space_.contains(config) && proposed_.insert(config).second;
}

std::optional<Config> StageSearch::propose() {
  const bool explore = proposed_.size() % kRandomEvery == 0;
  if (auto config = explore ? propose_random() : propose_neighbour()) return config;
  return explore ? propose_neighbour() : propose_random();
}

std::optional<Config> StageSearch::propose_neighbour() {
  for (; !frontier_.empty(); frontier_.erase(frontier_.begin())) {
    for (Config& neighbour : neighbours(frontier_.begin()->second)) {
      if (claim(neighbour)) return std::move(neighbour);
    }
  }
  return std::nullopt;
}

/// Configs that differ in one parameter, small steps in every parameter before large ones in any.
std::vector<Config> StageSearch::neighbours(const Config& centre) const {
  std::multimap<int, Config> by_step;
  for (const Parameter& parameter : parameters_) {
    int step = 0;
    for (const Value& value : values_around(parameter, centre.at(parameter.name))) {
      if (auto config = repaired(with(centre, parameter, value), parameter)) {
        by_step.emplace(step++, std::move(*config));
      }
    }
  }
  std::vector<Config> ordered;
  ordered.reserve(by_step.size());
  for (auto& entry : by_step) ordered.push_back(std::move(entry.second));
  return ordered;
}

/// The best configs lie against the constraints, where one value can grow only if another shrinks.
std::optional<Config> StageSearch::repaired(const Config& config, const Parameter& keep) const {
  if (space_.contains(config)) return config;
  for (const Parameter& other : parameters_) {
    if (&other == &keep) continue;
    for (const Value& value : values_around(other, config.at(other.name))) {
      if (Config changed = with(config, other, value); space_.contains(changed)) return changed;
    }
  }
  return std::nullopt;
}

Config StageSearch::config_at(std::uint64_t index) const {
  Config config = start_;
  for (const Parameter& parameter : parameters_) {
    config[parameter.name] = parameter.values[index % parameter.values.size()];
    index /= parameter.values.size();
  }
  return config;
}

std::optional<Config> StageSearch::propose_random() {
  double size = 1;
  for (const Parameter& parameter : parameters_)
    size *= static_cast<double>(parameter.values.size());
  const bool sweep = size <= kMostDraws;
  const std::uint64_t draws = sweep ? static_cast<std::uint64_t>(size) : kMostDraws;
  const std::uint64_t first = random_() % draws;
  for (std::uint64_t draw = 0; draw < draws; ++draw) {
    if (Config config = config_at(sweep ? first + draw : random_()); claim(config)) return config;
  }
  return std::nullopt;
}

}  // namespace hone
