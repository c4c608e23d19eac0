#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/output.hpp"
#include "cli/request.hpp"
#include "cli/t4.hpp"
#include "core/fail.hpp"
#include "tuner/replay.hpp"

namespace hone::cli {

int replay(const Options& options) {
  constexpr double kNearEnough = 1.05;
  if (options.evaluations.value_or(1) < 1) reject("evaluations must be at least 1");
  const Recording recording(options.files.front());
  const Strategy strategy = requested_strategy(options);
  const TuneResult result = recording.replay(
      strategy, options.evaluations.value_or(strategy == Strategy::exhaustive ? 1 << 30 : 400),
      options.seed);
  if (!options.t4.empty())
    write_output(options.t4, dump(t4_json({result}), 2) + '\n', options.files.front());

  const double optimum = recording.best_us();
  const auto near = std::find_if(
      result.trials.begin(), result.trials.end(),
      [&](const Trial& trial) { return trial.time_us && *trial.time_us <= kNearEnough * optimum; });
  const Json needed = near == result.trials.end() ? Json() : Json(near - result.trials.begin() + 1);
  if (options.json) {
    Json json = to_json(result);
    json.update({{"optimum_us", optimum}, {"evaluations_to_5_percent", needed}});
    print_json({{"results", Json::array({std::move(json)})}});
  } else if (std::isfinite(result.time_us)) {
    fmt::print(
        "{} on {}: {} evaluations of {} configs\n  best: {} us, {:.1f}% over the optimum, with "
        "{}\n  within 5% of the optimum: {}\n",
        result.op, result.device, result.trials.size(), recording.size(), format_us(result.time_us),
        100 * (result.time_us / optimum - 1), to_string(result.config),
        needed.is_null() ? "never" : fmt::format("after {} evaluations", dump(needed)));
  }
  std::fflush(stdout);
  if (!recording.is_whole()) {
    fmt::print(stderr, "hone: warning: {} is unfinished. Its {} whole configs were replayed\n",
               options.files.front(), recording.size());
  }
  if (!std::isfinite(result.time_us))
    fail(ErrorKind::tuning, "none of the {} configs that were tried had run", result.trials.size());
  return kDone;
}

}  // namespace hone::cli
