#include "tuner/replay.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "tuner/search/search.hpp"

namespace hone {

Recording::Recording(const std::filesystem::path& path) : space_(read_recorded_space(path)) {
  if (best_us() == RecordedTrial::kNever) reject("{} has no config with a \"time\"", path.string());
  points_.reserve(space_.trials.size());
  for (const auto& trial : space_.trials) points_.push_back(trial.first);
  std::sort(points_.begin(), points_.end());
}

double Recording::best_us() const {
  double best = RecordedTrial::kNever;
  for (const auto& entry : space_.trials) best = std::min(best, entry.second.time_us);
  return best;
}

TuneResult Recording::replay(Strategy strategy, int evaluations, std::uint64_t seed) const {
  const Domain domain{space_.axes, [this](Point& point) { return space_.trials.contains(point); },
                      points_};
  const std::unique_ptr<Search> search = make_search(strategy, domain, seed);
  TuneResult result{.op = space_.kernel, .device = space_.device, .time_us = RecordedTrial::kNever};
  if (const double first = space_.trials.at(points_.front()).time_us; first < RecordedTrial::kNever)
    result.default_time_us = first;
  for (int done = 0; done < evaluations; ++done) {
    std::optional<Point> point = points_.front();
    if (done > 0 || strategy != Strategy::guided || !search->adopt(*point))
      point = search->propose();
    if (!point) break;
    const auto [status, time_us] = space_.trials.at(*point);
    search->report(*point, {time_us});
    result.trials.push_back(
        {.config = domain.config_at(*point),
         .status = status,
         .time_us = time_us < RecordedTrial::kNever ? std::optional(time_us) : std::nullopt});
    if (time_us < result.time_us)
      std::tie(result.config, result.time_us) = std::pair(result.trials.back().config, time_us);
  }
  return result;
}

}  // namespace hone
