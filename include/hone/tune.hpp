#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hone/config.hpp"
#include "hone/device.hpp"
#include "hone/export.hpp"
#include "hone/shape.hpp"

namespace hone {

class Op;

using Seconds = std::chrono::duration<double>;

enum class TrialStatus { ok, wrong, compile_error, launch_error, crashed, timeout };

HONE_API std::string_view to_string(TrialStatus status);

/// How candidates are chosen. The other two are yardsticks for `guided`.
enum class Strategy { guided, random, exhaustive };

/// What became of one candidate.
struct Trial {
  Config config;
  TrialStatus status = TrialStatus::ok;
  std::string stage = {};  ///< The stage whose search proposed it; empty for a starting point.
  std::optional<double> time_us = {};
  std::optional<double> error = {};   ///< The worst seen, as a share of the tolerance.
  std::string message = {};           ///< Why it failed.
  std::optional<double> spread = {};  ///< Of its times: the interquartile range over the median.
  std::map<std::string, double> stages_us = {};
  double compile_seconds = 0;
  bool is_resumed = false;  ///< An interrupted tuning had measured it.
};

struct TuneProgress {
  double fraction = 0;  ///< Of the budget, from 0 to 1.
  std::string_view stage;
  int trials = 0;
  std::optional<double> best_us;
};

/// The arguments of a real call of a user's kernel, to tune on. Each is under its name, and an
/// array is contiguous bytes in host memory.
struct TestData {
  std::map<std::string, std::string_view> arrays = {};  ///< One that is left out is made up.
  Config scalars = {};
  /// The right values of every array that the kernel writes. Without them, its reference counts.
  std::map<std::string, std::string_view> expected = {};

  bool empty() const { return arrays.empty() && scalars.empty() && expected.empty(); }
};

struct TuneOptions {
  DeviceId device = DeviceId::cuda();
  std::filesystem::path cache = {};  ///< As for DispatcherOptions.
  Seconds budget{20};                ///< The search ends sooner if it runs out of candidates.
  std::optional<int> evaluations = {};
  Seconds timeout{10};  ///< For each candidate.
  Strategy strategy = Strategy::guided;
  std::uint64_t seed = 0;
  /// Called on the tuning thread several times a second. Returning false ends the tuning with
  /// ErrorKind::interrupted; the trials so far and the best confirmed config stay in the cache.
  std::function<bool(const TuneProgress&)> progress = {};
  TestData data = {};
};

struct TuneResult {
  std::string op;
  std::string device;
  std::map<std::string, Value, std::less<>> shape;
  Config config;
  double time_us = 0;
  std::optional<double> default_time_us;  ///< Absent if the default config failed.
  std::vector<Trial> trials;              ///< In the order tried.
  std::string warning = {};               ///< Such as why the result was not stored.
  /// Of the config that the tuning started from: the one that calls ran until then, or a stale
  /// winner. Absent if it failed.
  std::optional<double> earlier_time_us = {};
};

/// The file that TuneOptions::cache stands for. Nothing if HONE_FROZEN forbids writing.
HONE_API std::optional<std::filesystem::path> writable_cache(const std::filesystem::path& cache);

/// Searches for the fastest correct config and stores it in the cache. Candidates run in a worker
/// process, on data of its own or on copies of `options.data`.
HONE_API TuneResult tune(const Op& op, Shape shape, const TuneOptions& options = {});

/// With the op that find_op() gives for a name.
HONE_API TuneResult tune(std::string_view op, Shape shape, const TuneOptions& options = {});

}  // namespace hone
