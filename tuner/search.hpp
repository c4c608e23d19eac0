#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "core/space.hpp"

namespace hone {

/// Searches one stage's parameters, with all others held at the start's values.
///
/// It tries the neighbours of the best config so far, then those of the next best, with a random
/// config now and then. Proposals may be taken long before their results are in, which lets
/// compiles run ahead. The space is never listed unless it is small.
class StageSearch {
 public:
  /// `cost` is that of `start`; infinite if that failed.
  StageSearch(const Space& space, const std::string& stage, Config start, double cost);

  /// A valid config that has not been proposed yet. Nothing if none can be found.
  std::optional<Config> propose();
  /// Lower is better; infinite for a failure.
  void report(const Config& config, double cost);
  /// Whether it has gone long without a real improvement.
  bool stalled() const;

 private:
  std::optional<Config> propose_neighbour();
  std::optional<Config> propose_random();
  std::vector<Config> neighbours(const Config& centre) const;
  std::optional<Config> repaired(const Config& config, const Parameter& keep) const;
  Config config_at(std::uint64_t index) const;
  bool claim(const Config& config);

  const Space& space_;
  std::vector<Parameter> parameters_;
  Config start_;
  std::mt19937_64 random_{0};
  std::set<Config> proposed_;
  /// Reported configs that may still have untried neighbours, best first.
  std::multimap<double, Config> frontier_;
  double best_cost_;
  int reports_since_gain_ = 0;
};

}  // namespace hone
