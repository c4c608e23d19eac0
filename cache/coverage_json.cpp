#include "cache/coverage_json.hpp"

#include <nlohmann/json.hpp>

#include "core/config.hpp"
#include "core/fail.hpp"

namespace hone {

Json to_json(const Coverage& coverage) {
  const auto listed = [](const Coverage::Intervals& intervals) {
    Json json = Json::object();
    for (const auto& [name, interval] : intervals) json[name] = {interval.low, interval.high};
    return json;
  };
  Json json = {{"fields", listed(coverage.fields)},
               {"scalars", listed(coverage.scalars)},
               {"most_bytes", coverage.most_bytes}};
  if (coverage.wrong_default) json["wrong_default"] = to_json(*coverage.wrong_default);
  return json;
}

Coverage to_coverage(const Json& json) try {
  const auto read = [&](const char* key) {
    Coverage::Intervals intervals;
    for (const auto& [name, ends] : json.at(key).items())
      intervals[name] = {ends.at(0), ends.at(1)};
    return intervals;
  };
  Coverage coverage{read("fields"), read("scalars"), json.at("most_bytes")};
  if (json.contains("wrong_default")) coverage.wrong_default = to_config(json["wrong_default"]);
  return coverage;
} catch (const Json::exception&) {
  reject(
      R"("coverage" must have "fields" and "scalars", with a [low, high] each, and "most_bytes")");
}

}  // namespace hone
