#include "tuner/replay.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "system/user_files.hpp"
#include "tuner/search/search.hpp"

namespace hone {
namespace {

constexpr i64 kMostRecordingBytes = i64{2} << 30;
constexpr double kNever = std::numeric_limits<double>::infinity();

/// Blanks out each list of repeated timings. They are most of a file, and slow to parse.
void drop_repeats(std::string& text) {
  constexpr std::string_view kKey = "\"times\":";
  std::size_t kept = 0;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t key = std::min(text.find(kKey, at), text.size());
    const std::size_t open =
        std::min(text.find_first_not_of(" \n\t", key + kKey.size()), text.size());
    const std::size_t close = text[open] == '[' ? text.find(']', open) : std::string::npos;
    const std::size_t end = std::min(open + 1, text.size());
    kept = std::copy(&text[at], &text[end], &text[kept]) - text.data();
    at = close == std::string::npos ? end : close;
  }
  text.resize(kept);
}

// Keeping the order of many keys would take quadratic time.
using SortedJson = nlohmann::json;

SortedJson parse_recording(const std::filesystem::path& path) {
  std::string text = read_text(path, kMostRecordingBytes);
  drop_repeats(text);
  // Python writes these, though JSON has no such numbers.
  for (const std::string_view word : {"\": NaN", "\": Infinity"}) {
    for (std::size_t at = 0; (at = text.find(word, at)) != std::string::npos;)
      text.replace(at, word.size(), fmt::format("{:{}}", "\":null", word.size()));
  }
  if (const std::string_view content = trim(text); content.ends_with(','))
    text = std::string(content.substr(0, content.size() - 1)) + "}}";
  return SortedJson::parse(text);
}

Value recorded_value(const SortedJson& json) {
  if (json.is_number_integer()) return json.get<i64>();
  if (json.is_number()) return json.get<double>();
  if (json.is_boolean()) return i64{json.get<bool>() ? 1 : 0};
  return json.get<std::string>();
}

TrialStatus status_of(std::string_view failure) {
  if (failure.starts_with("Compil")) return TrialStatus::compile_error;
  return failure.starts_with("Runtime") ? TrialStatus::crashed : TrialStatus::launch_error;
}

}  // namespace

Recording::Recording(const std::filesystem::path& path) try {
  constexpr std::size_t kMostValues = 1 << 16;
  const SortedJson json = parse_recording(path);
  const auto name_at = [&](const char* key, const std::string& otherwise) {
    return json.contains(key) && json[key].is_string() ? json[key].get<std::string>() : otherwise;
  };
  kernel_ = name_at("kernel_name", path.stem().string());
  device_ = name_at("device_name", "");
  Domain domain;
  for (const SortedJson& name : json.at("tune_params_keys")) {
    Parameter& axis = domain.axes.emplace_back(Parameter{name});
    for (const SortedJson& value : json.at("tune_params").at(axis.name))
      axis.values.push_back(recorded_value(value));
    if (axis.values.size() > kMostValues)
      reject("{}: {} has over {} values", path.string(), quote(axis.name), kMostValues);
  }
  for (const auto& [key, entry] : json.at("cache").items()) {
    Point point;
    for (const Parameter& axis : domain.axes) {
      point.push_back(
          std::find(axis.values.begin(), axis.values.end(), recorded_value(entry.at(axis.name))) -
          axis.values.begin());
      if (point.back() == axis.values.size())
        reject("{}: the entry {} has a {} that \"tune_params\" lacks", path.string(), quote(key),
               axis.name);
    }
    // Old files mark a failure with a time of 1e20 ms.
    const SortedJson time =
        entry.contains("time") && entry["time"].is_primitive() ? entry["time"] : SortedJson();
    const bool is_ok = time.is_number() && time > 0 && time < 1e19;
    const Entry recorded{
        is_ok ? TrialStatus::ok : status_of(time.is_string() ? time.get<std::string>() : ""),
        is_ok ? 1e3 * time.get<double>() : kNever};
    if (entries_.emplace(point, recorded).second) points_.push_back(std::move(point));
  }
  if (best_us() == kNever) reject("{} has no config with a \"time\"", path.string());
  std::sort(points_.begin(), points_.end());
  axes_ = std::move(domain.axes);
} catch (const SortedJson::exception& error) {
  const std::string_view message = error.what();
  reject("{} is not a Kernel Tuner cache file: {}", path.string(),
         message.substr(message.find("] ") + 2, 300));
}

double Recording::best_us() const {
  double best = kNever;
  for (const auto& entry : entries_) best = std::min(best, entry.second.time_us);
  return best;
}

TuneResult Recording::replay(Strategy strategy, int evaluations, std::uint64_t seed) const {
  const Domain domain{axes_, [this](Point& point) { return entries_.contains(point); }, points_};
  const std::unique_ptr<Search> search = make_search(strategy, domain, seed);
  TuneResult result{.op = kernel_, .device = device_, .time_us = kNever};
  if (const double first = entries_.at(points_.front()).time_us; first < kNever)
    result.default_time_us = first;
  for (int done = 0; done < evaluations; ++done) {
    std::optional<Point> point = points_.front();
    if (done > 0 || strategy != Strategy::guided || !search->adopt(*point))
      point = search->propose();
    if (!point) break;
    const auto [status, time_us] = entries_.at(*point);
    search->report(*point, {time_us});
    result.trials.push_back({.config = domain.config_at(*point),
                             .status = status,
                             .time_us = time_us < kNever ? std::optional(time_us) : std::nullopt});
    if (time_us < result.time_us)
      std::tie(result.config, result.time_us) = std::pair(result.trials.back().config, time_us);
  }
  return result;
}

}  // namespace hone
