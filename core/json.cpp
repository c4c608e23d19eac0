#include "core/json.hpp"

#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "hone/op/integers.hpp"

namespace hone {

Json or_null(std::optional<double> number) { return number ? Json(*number) : Json(); }

Json to_json(const Value& value) {
  return std::visit([](const auto& held) { return Json(held); }, value);
}

Json to_json(const Config& config) {
  Json json = Json::object();
  for (const auto& [name, value] : config) json[name] = to_json(value);
  return json;
}

Json to_json(const Trial& trial) {
  Json json = {{"config", to_json(trial.config)},   {"status", to_string(trial.status)},
               {"time_us", or_null(trial.time_us)}, {"stage", trial.stage},
               {"error", or_null(trial.error)},     {"spread", or_null(trial.spread)}};
  if (trial.is_resumed) json["resumed"] = true;
  if (!trial.message.empty()) json["message"] = trial.message;
  return json;
}

Json to_json(const TuneResult& result) {
  Json trials = Json::array();
  for (const Trial& trial : result.trials) trials.push_back(to_json(trial));
  Json json = {{"op", result.op},
               {"device", result.device},
               {"shape", to_json(result.shape)},
               {"config", to_json(result.config)},
               {"time_us", result.time_us},
               {"default_time_us", or_null(result.default_time_us)},
               {"earlier_time_us", or_null(result.earlier_time_us)},
               {"trials", std::move(trials)}};
  if (!result.warning.empty()) json["warning"] = result.warning;
  return json;
}

std::optional<Value> to_value(const Json& json) {
  if (json.is_number_unsigned() && json.get<std::uint64_t>() > INT64_MAX) return json.get<double>();
  if (json.is_number_integer()) return json.get<i64>();
  if (json.is_number()) return json.get<double>();
  if (json.is_boolean()) return i64{json.get<bool>() ? 1 : 0};
  if (json.is_string()) return json.get<std::string>();
  return std::nullopt;
}

Config to_config(const Json& json) {
  if (!json.is_object()) reject("a config must be a JSON object");
  constexpr std::size_t kMostEntries = 1024;
  if (json.size() > kMostEntries) reject("a config or a shape has over {} keys", kMostEntries);
  Config config;
  for (const auto& [name, value] : json.items()) {
    const std::optional<Value> held = to_value(value);
    if (!held) reject("{} must be a number or a string", quote(name));
    config[name] = *held;
  }
  return config;
}

std::string config_to_json(const Config& config) { return dump(to_json(config)); }

Config config_from_json(std::string_view text) {
  return to_config(Json::parse(text, nullptr, /*allow_exceptions=*/false));
}

std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace hone
