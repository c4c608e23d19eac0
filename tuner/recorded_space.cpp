#include "tuner/recorded_space.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/fail.hpp"
#include "core/json_pieces.hpp"
#include "core/scalars.hpp"
#include "core/text.hpp"
#include "system/user_files.hpp"

namespace hone {
namespace {

constexpr i64 kMostRecordingBytes = 512 << 20;
constexpr std::size_t kMostRecordedEntries = 2'000'000;
constexpr std::size_t kMostRecordedAxes = 256;
constexpr std::size_t kMostRecordedValues = 1 << 16;

/// One past the string that starts at `at`.
std::size_t end_of_string(std::string_view text, std::size_t at) {
  for (++at; at < text.size() && text[at] != '"';) at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

/// Python writes NaN and Infinity, though JSON has no such numbers; they become 0, which is no time
/// either. Each entry's list of repeated "times" is emptied: those are most of a Kernel Tuner file,
/// and slow to parse.
void tidy_recording(std::string& text) {
  constexpr int kEntryDepth = 3;
  // A crash may leave a file padded with NULs.
  text.resize(text.find_last_not_of('\0') + 1);
  std::size_t kept = 0;
  int depth = 0;
  bool follows_times = false;
  for (std::size_t at = 0; at < text.size();) {
    const char c = text[at];
    const std::string_view rest(&text[at], text.size() - at);
    if (c == '"') {
      const std::size_t length = end_of_string(rest, 0);
      follows_times = depth == kEntryDepth && rest.starts_with("\"times\"");
      std::char_traits<char>::move(&text[kept], rest.data(), length);
      kept += length;
      at += length;
    } else if (const std::string_view word = c == 'N'   ? "NaN"
                                             : c == 'I' ? "Infinity"
                                                        : "";
               !word.empty() && word.starts_with(rest.substr(0, word.size()))) {
      text[kept++] = '0';
      at += word.size();
    } else {
      depth += (c == '{' || c == '[' ? 1 : 0) - (c == '}' || c == ']' ? 1 : 0);
      const bool opens_times = c == '[' && std::exchange(follows_times, false);
      const std::size_t next = opens_times ? rest.find_first_not_of("0123456789.,eE+- ", 1) : 1;
      at += opens_times && next < rest.size() && rest[next] == ']' ? next : 1;
      text[kept++] = c;
    }
  }
  text.resize(kept);
}

/// Null if there is none.
const Json& member_of(const Json& object, const std::string& key) {
  static const Json kNone;
  const auto found = object.find(key);
  return found == object.end() ? kNone : *found;
}

std::string words_in(const Json& json) { return json.is_string() ? json.get<std::string>() : ""; }

/// A parameter may be a tuple or None too.
Value recorded_value(const Json& json) {
  std::optional<Value> value = to_value(json);
  return value ? *std::move(value) : dump(json);
}

RecordedTrial timed(const Json& time, double unit_us) {
  // Old files mark a failure with a time of 1e20.
  const double number = time.is_number() ? time.get<double>() : 0;
  if (number > 0 && number < 1e19) return {TrialStatus::ok, unit_us * number};
  const std::string failure = words_in(time);
  if (failure.starts_with("Compil")) return {TrialStatus::compile_error};
  return {failure.starts_with("Runtime") ? TrialStatus::crashed : TrialStatus::launch_error};
}

/// A failure is named under "__error__", or in older files in place of the objective's value.
RecordedTrial kernel_tuner_trial(const Json& entry) {
  for (const Json& value : entry) {
    if (value.is_string() && value.get_ref<const std::string&>().ends_with("FailedConfig"))
      return timed(value, 0);
  }
  if (!member_of(entry, "__error__").is_null()) return {TrialStatus::launch_error};
  return timed(member_of(entry, "time"), 1e3);
}

std::optional<double> microseconds_in(const std::string& unit) {
  // "miliseconds" is how Kernel Tuner long spelt it.
  for (const auto& [name, us] :
       std::initializer_list<std::pair<std::string_view, double>>{{"s", 1e6},
                                                                  {"seconds", 1e6},
                                                                  {"ms", 1e3},
                                                                  {"milliseconds", 1e3},
                                                                  {"miliseconds", 1e3},
                                                                  {"us", 1},
                                                                  {"\u00B5s", 1},
                                                                  {"\u03BCs", 1},
                                                                  {"microseconds", 1},
                                                                  {"ns", 1e-3},
                                                                  {"nanoseconds", 1e-3}}) {
    if (equal_ignoring_case(unit, name)) return us;
  }
  return std::nullopt;
}

/// The measurement "time", else an objective that is a time, else the mean of the "runtimes".
RecordedTrial t4_time(const Json& result, const std::string& usual_unit) {
  const auto in_unit = [&](const Json& time, const std::string& given) {
    const std::string& unit = given.empty() ? usual_unit : given;
    if (!microseconds_in(unit)) reject("{} is not a unit of time", quote(unit));
    return timed(time, *microseconds_in(unit));
  };
  const Json& objectives = member_of(result, "objectives");
  const std::string objective = objectives.empty() ? "" : words_in(objectives.front());
  std::optional<RecordedTrial> by_objective;
  for (const Json& measurement : member_of(result, "measurements")) {
    const std::string name = words_in(member_of(measurement, "name"));
    const std::string unit = words_in(member_of(measurement, "unit"));
    const Json& value = member_of(measurement, "value");
    if (equal_ignoring_case(name, "time") && !value.is_array()) return in_unit(value, unit);
    if (name == objective && value.is_number() && microseconds_in(unit))
      by_objective = in_unit(value, unit);
  }
  if (by_objective) return *by_objective;
  const Json& runs = member_of(member_of(result, "times"), "runtimes");
  double mean = 0;
  for (const Json& run : runs) {
    if (const RecordedTrial trial = timed(run, 1); trial.status != TrialStatus::ok) return trial;
    mean += run.get<double>() / static_cast<double>(runs.size());
  }
  return in_unit(mean, "");
}

RecordedTrial t4_trial(const Json& result, const std::string& usual_unit) {
  const std::string invalidity = words_in(member_of(result, "invalidity"));
  if (invalidity == "compile") return {TrialStatus::compile_error};
  if (invalidity == "runtime") return {TrialStatus::crashed};
  if (invalidity == "timeout") return {TrialStatus::timeout};
  if (invalidity == "constraints") return {TrialStatus::launch_error};
  if (invalidity != "correct" && invalidity != "correctness")
    reject("its \"invalidity\" is {}, which T4 does not have", quote(invalidity));
  if (invalidity == "correctness" || member_of(result, "correctness") == 0)
    return {TrialStatus::wrong};
  return t4_time(result, usual_unit);
}

/// Gathers a parameter's values. Those that the file lists keep their order; otherwise numbers are
/// sorted, since the search takes neighbours to be alike.
class RecordedAxis {
 public:
  RecordedAxis(std::string name, const Json& listed) : name_(std::move(name)) {
    for (const Json& value : listed) number_of(value);
    listed_ = values_.size();
  }

  const std::string& name() const { return name_; }

  std::uint16_t number_of(const Json& json) {
    const auto [entry, is_new] = numbers_.try_emplace(recorded_value(json), values_.size());
    if (is_new) values_.push_back(entry->first);
    if (values_.size() > kMostRecordedValues)
      reject("{} has over {} values", quote(name_), kMostRecordedValues);
    return entry->second;
  }

  /// The parameter, and the position in it of each number.
  std::pair<Parameter, Point> finish() const {
    const auto rank = [&](std::uint16_t number) {
      const Value& value = values_[number];
      return std::holds_alternative<std::string>(value)
                 ? RecordedTrial::kNever
                 : static_cast<double>(hone::number_of(value));
    };
    Point order(values_.size());
    std::iota(order.begin(), order.end(), 0);
    if (values_.size() > listed_)
      std::stable_sort(order.begin(), order.end(),
                       [&](auto a, auto b) { return rank(a) < rank(b); });
    Parameter parameter{name_};
    Point positions(order.size());
    for (const std::uint16_t number : order) {
      positions[number] = parameter.values.size();
      parameter.values.push_back(values_[number]);
    }
    return {std::move(parameter), std::move(positions)};
  }

 private:
  std::string name_;
  std::vector<Value> values_;
  std::map<Value, std::uint16_t> numbers_;
  std::size_t listed_ = 0;
};

class RecordingReader {
 public:
  explicit RecordingReader(const std::filesystem::path& path) : path_(path) {}

  RecordedSpace read() && {
    std::string text = read_text(path_, kMostRecordingBytes);
    tidy_recording(text);
    bool is_whole = parse(text);
    if (has_late_header_) {
      axes_.clear();
      trials_.clear();
      entries_ = 0;
      is_whole = parse(text);
    }
    if (trials_.empty()) {
      reject(
          "{} has no {}config. It must be a Kernel Tuner cache file, with \"tune_params\" and a "
          "\"cache\", or a T4 file with \"results\"",
          path_.string(), is_whole ? "" : "whole ");
    }
    RecordedSpace space{words_in(header_["kernel_name"]), words_in(header_["device_name"])};
    if (space.kernel.empty()) space.kernel = path_.stem();
    space.is_whole = is_whole;
    std::vector<Point> positions(axes_.size());
    space.axes.resize(axes_.size());
    for (std::size_t at = 0; at < axes_.size(); ++at)
      std::tie(space.axes[at], positions[at]) = axes_[at].finish();
    for (auto& [point, trial] : trials_) {
      for (std::size_t at = 0; at < point.size(); ++at) point[at] = positions[at][point[at]];
      space.trials.insert_or_assign(std::move(point), trial);
    }
    return space;
  }

 private:
  bool parse(std::string_view text) {
    const auto take_member = [&](const std::string& key, const Json& value) {
      const bool shapes_entries =
          key == "tune_params" || key == "metadata" || key == "tune_params_keys";
      if (!shapes_entries && key != "kernel_name" && key != "device_name") return;
      header_[key] = value;
      // Kernel Tuner puts a T4 file's metadata last, and its unit is the one that was assumed.
      has_late_header_ |= shapes_entries && entries_ > 0 &&
                          (key != "metadata" || microseconds_in(usual_unit()) != 1e3);
    };
    const auto take_item = [&](const std::string& key, const Json& item) {
      if (++entries_ > kMostRecordedEntries)
        reject("{} has over {} entries", path_.string(), kMostRecordedEntries);
      try {
        key == "cache" ? add_kernel_tuner_entry(item) : add_t4_result(item);
      } catch (const Error& error) {
        reject("{}: {} {}: {}", path_.string(), key == "cache" ? "entry" : "T4 result", entries_,
               error.what());
      }
    };
    return parse_json_pieces(
        text, path_.string(),
        {[](const std::string& key) { return key == "cache" || key == "results"; }, take_item,
         take_member});
  }

  void add_axis(const std::string& name, const Json& values) {
    if (axes_.size() == kMostRecordedAxes)
      reject("there are over {} parameters", kMostRecordedAxes);
    axes_.emplace_back(name, values);
  }

  void add(const Json& config, RecordedTrial trial) {
    if (config.size() > 16 * kMostRecordedAxes)
      reject("it has over {} keys", 16 * kMostRecordedAxes);
    Point point;
    point.reserve(axes_.size());
    for (RecordedAxis& axis : axes_) {
      const auto value = config.find(axis.name());
      if (value == config.end()) reject("it has no {}", quote(axis.name()));
      point.push_back(axis.number_of(*value));
    }
    trials_.emplace_back(std::move(point), trial);
  }

  void add_kernel_tuner_entry(const Json& entry) {
    if (trials_.empty()) {
      const Json& listed = header_["tune_params"];
      if (!listed.is_object()) return;  // It may come later.
      for (const Json& name : header_["tune_params_keys"])
        add_axis(words_in(name), member_of(listed, words_in(name)));
      if (axes_.empty()) {
        for (const auto& [name, values] : listed.items()) add_axis(name, values);
      }
    }
    add(entry, kernel_tuner_trial(entry));
  }

  void add_t4_result(const Json& result) {
    const Json& config = member_of(result, "configuration");
    if (!config.is_object()) reject("it has no \"configuration\"");
    // hone's own files say what each result is for, and have the shape in the configuration too.
    const Json& shape = member_of(result, "shape");
    const Json problem = Json::array({member_of(result, "op"), member_of(result, "device"), shape});
    if (trials_.empty()) {
      problem_ = problem;
      config_size_ = config.size();
      header_.try_emplace("kernel_name", problem[0]);
      header_.try_emplace("device_name", problem[1]);
      const Config fields = shape.is_object() ? to_config(shape) : Config();
      for (const auto& parameter : config.items()) {
        if (!fields.contains(parameter.key())) add_axis(parameter.key(), {});
      }
    }
    if (problem != problem_) {
      reject(
          "it is for another op, device or shape than the first, and a search is of one. Write "
          "one with `hone cache export OP --shape .. --format t4`");
    }
    if (config.size() > config_size_) reject("it has more parameters than the first");
    add(config, t4_trial(result, usual_unit()));
  }

  std::string usual_unit() {
    const std::string unit = words_in(member_of(header_["metadata"], "timeunit"));
    return unit.empty() ? "ms" : unit;
  }

  const std::filesystem::path& path_;
  std::map<std::string, Json> header_;
  bool has_late_header_ = false;  ///< As when the keys were sorted. It is then parsed again.
  std::size_t entries_ = 0;
  Json problem_;
  std::size_t config_size_ = 0;
  std::vector<RecordedAxis> axes_;
  std::vector<std::pair<Point, RecordedTrial>> trials_;
};

}  // namespace

RecordedSpace read_recorded_space(const std::filesystem::path& path) {
  return RecordingReader(path).read();
}

}  // namespace hone
