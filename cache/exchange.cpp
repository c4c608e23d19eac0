#include "cache/exchange.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cache/coverage_json.hpp"
#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/json.hpp"
#include "core/text.hpp"

namespace hone {
namespace {

constexpr int kExportVersion = 1;

Json exported(const Result& result) {
  Json shape = Json::object();
  for (const std::string_view field : split(result.key.shape, ',')) {
    const std::size_t equals = field.find('=');
    if (!field.empty())
      shape[std::string(field.substr(0, equals))] = to_json(parse_value(field.substr(equals + 1)));
  }
  Json runners_up = Json::array();
  for (const Config& config : result.runners_up) runners_up.push_back(to_json(config));
  Json json = {{"op", result.key.op},
               {"device", result.key.device},
               {"shape", shape},
               {"config", to_json(result.config)},
               {"time_us", result.time_us},
               {"default_time_us", or_null(result.default_time_us)},
               {"floor_us", or_null(result.roofline_us)},
               {"runners_up", runners_up},
               {"sources", result.provenance.sources},
               {"libraries", result.provenance.libraries},
               {"tuned_at", result.tuned_at}};
  if (!result.manifest.empty()) json["manifest"] = result.manifest;
  if (result.coverage) json["coverage"] = to_json(*result.coverage);
  if (!result.code.empty()) json["code"] = result.code;
  return json;
}

Result imported(const Json& json) {
  const auto member = [&](const char* key) -> const Json& {
    if (!json.contains(key)) reject("it has no \"{}\"", key);
    return json[key];
  };
  const auto words = [&](const char* key) {
    if (!member(key).is_string()) reject("\"{}\" must be a string", key);
    return json[key].get<std::string>();
  };
  const auto time = [&](const char* key, bool may_be_zero) -> std::optional<double> {
    if (may_be_zero && json.value(key, Json()).is_null()) return std::nullopt;
    if (!member(key).is_number() || json[key] < 0 || (json[key] == 0 && !may_be_zero))
      reject("\"{}\" must be a number above 0", key);
    return json[key].get<double>();
  };
  Result result{{words("op"), words("device"), ""},
                to_config(member("config")),
                *time("time_us", false),
                time("default_time_us", true),
                {words("sources"), words("libraries")},
                0,
                time("floor_us", true)};
  const Config shape = to_config(member("shape"));
  for (const auto& field : json["shape"].items()) {
    result.key.shape += fmt::format("{}{}={}", result.key.shape.empty() ? "" : ",", field.key(),
                                    to_string(shape.at(field.key())));
  }
  if (parse_assignments(result.key.shape) != shape)
    reject("its shape has a value that no field can have");
  for (const Json& config : json.value("runners_up", Json::array()))
    result.runners_up.push_back(to_config(config));
  if (json.contains("manifest")) result.manifest = words("manifest");
  if (json.contains("coverage")) result.coverage = to_coverage(json["coverage"]);
  if (json.contains("code")) result.code = words("code");
  result.tuned_at = words("tuned_at");
  // Pruning compares these as text.
  constexpr std::string_view kForm = "0000-00-00T00:00:00Z";
  const auto fits = [](char given, char form) {
    return form == '0' ? given >= '0' && given <= '9' : given == form;
  };
  if (!std::equal(result.tuned_at.begin(), result.tuned_at.end(), kForm.begin(), kForm.end(), fits))
    reject("\"tuned_at\" must be a time in UTC such as 2026-01-31T09:00:00Z, but is {}",
           quote(result.tuned_at));
  return result;
}

}  // namespace

std::string export_results(std::vector<Result> results) {
  std::sort(results.begin(), results.end(),
            [](const Result& a, const Result& b) { return a.key < b.key; });
  std::string text = fmt::format(
      "{{\n  \"format\": \"hone results\",\n  \"version\": {},\n  \"results\": [", kExportVersion);
  for (const Result& result : results) {
    const Json json = exported(result);
    std::vector<std::string> lines;
    for (const auto& [key, value] : json.items())
      lines.push_back(fmt::format("      \"{}\": {}", key, dump(value)));
    text += fmt::format("{}\n    {{\n{}\n    }}", &result == results.data() ? "" : ",",
                        fmt::join(lines, ",\n"));
  }
  return text + "\n  ]\n}\n";
}

std::vector<Result> parse_results(std::string_view json, std::string_view name) {
  const Json whole = parse_json(json, name);
  if (!whole.is_object() || whole.value("format", Json()) != "hone results" ||
      !whole.contains("results") || !whole["results"].is_array()) {
    reject("{} is neither a cache nor the JSON that `hone cache export` writes", name);
  }
  if (const Json version = whole.value("version", Json()); version != kExportVersion) {
    if (!version.is_number())
      reject("{}: \"version\" must be a number, but is {}", name, quote(dump(version)));
    reject("{} has version {}, and this hone reads version {}. If it is from a newer hone, upgrade",
           name, dump(version), kExportVersion);
  }
  std::vector<Result> results;
  for (const Json& each : whole["results"]) {
    try {
      results.push_back(imported(each));
    } catch (const Error& error) {
      reject("{}: results[{}]: {}", name, results.size(), error.what());
    }
  }
  return results;
}

int merge_results(Cache& cache, const std::vector<Incoming>& incoming,
                  const std::function<int(const Result&)>& freshness) {
  const auto rank = [&](const Result& result) {
    return std::tuple(-freshness(result), result.time_us, digest(to_string(result.config)),
                      dump(exported(result)));
  };
  std::map<ResultKey, const Incoming*> best;
  for (const Incoming& each : incoming) {
    const auto [place, is_new] = best.try_emplace(each.result.key, &each);
    if (!is_new && rank(each.result) < rank(place->second->result)) place->second = &each;
  }
  int stored = 0;
  cache.transaction([&] {
    for (const auto& [key, each] : best) {
      if (const auto own = cache.result(key); own && rank(*own) <= rank(each->result)) continue;
      Result result = each->result;
      result.run = each->trials.empty() ? 0 : cache.start_run(key, result.provenance);
      for (int position = 0; position < std::ssize(each->trials); ++position)
        cache.store_trial(result.run, position, each->trials[position]);
      if (result.run != 0) cache.finish_run(result.run);
      cache.store_result(result);
      ++stored;
    }
  });
  return stored;
}

int merge_binaries(Cache& cache, Cache& from) {
  int stored = 0;
  cache.transaction([&] {
    from.for_each_binary([&](const StoredBinary& each) {
      if (cache.binary(each.key, each.compiler)) return;
      cache.store_binary(each);
      ++stored;
    });
  });
  return stored;
}

}  // namespace hone
