#include "cache/exchange.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "cache/coverage_json.hpp"
#include "cache/range_json.hpp"
#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/json.hpp"
#include "core/text.hpp"

namespace hone {
namespace {

// An export with no ranges is written as version 1, which earlier releases read too.
constexpr int kVersionWithRanges = 2;

Json exported(const Result& result) {
  Json runners_up = Json::array();
  for (const Config& config : result.runners_up) runners_up.push_back(to_json(config));
  Json json = {{"op", result.key.op},
               {"device", result.key.device},
               {"shape", shape_json(result.key.shape)},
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

Json exported(const Range& range) {
  Json json = {{"op", range.key.op},
               {"device", range.key.device},
               {"shape", shape_json(range.key.shape)},
               {"tuned_at", range.tuned_at}};
  if (!range.manifest.empty()) json["manifest"] = range.manifest;
  json["configs"] = members_json(range);
  json["samples"] = samples_json(range);
  return json;
}

const Json& required(const Json& json, const char* key) {
  if (!json.contains(key)) reject("it has no \"{}\"", key);
  return json[key];
}

std::string words(const Json& json, const char* key) {
  if (!required(json, key).is_string()) reject("\"{}\" must be a string", key);
  return json[key].get<std::string>();
}

std::string date_of(const Json& json) {
  std::string date = words(json, "tuned_at");
  // Pruning compares these as text.
  constexpr std::string_view kForm = "0000-00-00T00:00:00Z";
  const auto fits = [](char given, char form) {
    return form == '0' ? given >= '0' && given <= '9' : given == form;
  };
  if (!std::equal(date.begin(), date.end(), kForm.begin(), kForm.end(), fits))
    reject("\"tuned_at\" must be a time in UTC such as 2026-01-31T09:00:00Z, but is {}",
           quote(date));
  return date;
}

Result imported_result(const Json& json) {
  const auto time = [&](const char* key, bool may_be_zero) -> std::optional<double> {
    if (may_be_zero && json.value(key, Json()).is_null()) return std::nullopt;
    if (!required(json, key).is_number() || json[key] < 0 || (json[key] == 0 && !may_be_zero))
      reject("\"{}\" must be a number above 0", key);
    return json[key].get<double>();
  };
  Result result{{words(json, "op"), words(json, "device"), ""},
                to_config(required(json, "config")),
                *time("time_us", false),
                time("default_time_us", true),
                {words(json, "sources"), words(json, "libraries")},
                0,
                time("floor_us", true)};
  result.key.shape = shape_text(required(json, "shape"));
  for (const Json& config : json.value("runners_up", Json::array()))
    result.runners_up.push_back(to_config(config));
  if (json.contains("manifest")) result.manifest = words(json, "manifest");
  if (json.contains("coverage")) result.coverage = to_coverage(json["coverage"]);
  if (json.contains("code")) result.code = words(json, "code");
  result.tuned_at = date_of(json);
  return result;
}

Range imported_range(const Json& json) {
  Range range{{words(json, "op"), words(json, "device"), ""}};
  range.key.shape = shape_text(required(json, "shape"));
  read_members_and_samples(range, required(json, "configs"), required(json, "samples"));
  if (json.contains("manifest")) range.manifest = words(json, "manifest");
  range.tuned_at = date_of(json);
  return range;
}

template <class Read>
auto imported_list(const Json& whole, const char* key, std::string_view name, Read read) {
  std::vector<decltype(read(whole))> records;
  if (!whole.contains(key)) return records;
  if (!whole[key].is_array()) reject("{}: \"{}\" must be a list", name, key);
  for (const Json& each : whole[key]) {
    try {
      records.push_back(read(each));
    } catch (const Error& error) {
      reject("{}: {}[{}]: {}", name, key, records.size(), error.what());
    }
  }
  return records;
}

/// Sorted, with a line for each key, and for each of a range's configs and samples.
template <class Record>
std::string exported_list(const char* name, std::vector<Record> records) {
  std::sort(records.begin(), records.end(),
            [](const Record& a, const Record& b) { return a.key < b.key; });
  std::string listed = fmt::format(",\n  \"{}\": [", name);
  for (const Record& record : records) {
    const Json json = exported(record);
    std::vector<std::string> lines;
    for (const auto& [key, value] : json.items()) {
      std::vector<std::string> items;
      if (std::is_same_v<Record, Range> && value.is_array()) {
        for (const Json& item : value) items.push_back("\n        " + dump(item));
      }
      lines.push_back(fmt::format(
          "      \"{}\": {}", key,
          items.empty() ? dump(value) : fmt::format("[{}\n      ]", fmt::join(items, ","))));
    }
    listed += fmt::format("{}\n    {{\n{}\n    }}", &record == records.data() ? "" : ",",
                          fmt::join(lines, ",\n"));
  }
  return listed + "\n  ]";
}

}  // namespace

std::string export_results(std::vector<Result> results, std::vector<Range> ranges) {
  const bool has_any = !ranges.empty();
  return fmt::format("{{\n  \"format\": \"hone results\",\n  \"version\": {}{}{}\n}}\n",
                     has_any ? kVersionWithRanges : 1, exported_list("results", std::move(results)),
                     has_any ? exported_list("ranges", std::move(ranges)) : "");
}

std::vector<Result> parse_results(std::string_view json, std::string_view name,
                                  std::vector<Range>* ranges) {
  const Json whole = parse_json(json, name);
  if (!whole.is_object() || whole.value("format", Json()) != "hone results" ||
      !whole.contains("results") || !whole["results"].is_array()) {
    reject("{} is neither a cache nor the JSON that `hone cache export` writes", name);
  }
  if (const Json version = whole.value("version", Json());
      version != 1 && version != kVersionWithRanges) {
    if (!version.is_number())
      reject("{}: \"version\" must be a number, but is {}", name, quote(dump(version)));
    reject(
        "{} has version {}, and this hone reads up to version {}. If it is from a newer hone, "
        "upgrade",
        name, dump(version), kVersionWithRanges);
  }
  if (ranges != nullptr)
    std::ranges::move(imported_list(whole, "ranges", name, imported_range),
                      std::back_inserter(*ranges));
  return imported_list(whole, "results", name, imported_result);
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

int merge_ranges(Cache& cache, const std::vector<Range>& incoming,
                 const std::function<int(const Result&)>& freshness) {
  const auto merit = [&](const Range& range) {
    int least = std::numeric_limits<int>::max();
    for (std::size_t member = 0; member < range.members.size(); ++member)
      least = std::min(least, freshness(range.result_of(member)));
    return std::tuple(least, range.tuned_at, dump(exported(range)));
  };
  std::set<ResultKey> stored;
  cache.transaction([&] {
    for (const Range& range : incoming) {
      if (const auto own = cache.range(range.key); own && merit(*own) >= merit(range)) continue;
      cache.store_range(range);
      stored.insert(range.key);
    }
  });
  return static_cast<int>(stored.size());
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
