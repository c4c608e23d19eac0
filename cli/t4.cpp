#include "cli/t4.hpp"

#include <nlohmann/json.hpp>

namespace hone::cli {

Json t4_json(const std::vector<TuneResult>& results) {
  // By TrialStatus.
  constexpr std::array kInvalidities = {"correct", "correctness", "compile",
                                        "runtime", "runtime",     "timeout"};
  Json listed = Json::array();
  for (const TuneResult& result : results) {
    for (const Trial& trial : result.trials) {
      Config configuration = trial.config;
      configuration.insert(result.shape.begin(), result.shape.end());
      Json runtimes = Json::array();
      Json measurements = Json::array();
      if (trial.time_us) {
        runtimes.push_back(*trial.time_us / 1e3);
        measurements.push_back({{"name", "time"}, {"value", *trial.time_us / 1e3}, {"unit", "ms"}});
      }
      listed.push_back(
          {{"op", result.op},
           {"device", result.device},
           {"shape", to_json(result.shape)},
           {"configuration", to_json(configuration)},
           {"times", {{"compilation_time", 1e3 * trial.compile_seconds}, {"runtimes", runtimes}}},
           {"invalidity", kInvalidities.at(static_cast<std::size_t>(trial.status))},
           {"correctness", trial.status == TrialStatus::ok ? 1 : 0},
           {"measurements", measurements},
           {"objectives", {"time"}}});
    }
  }
  return {{"schema_version", "1.0.0"}, {"results", listed}};
}

}  // namespace hone::cli
