#include "cli/tune_jobs.hpp"

#include <set>

#include "cli/request.hpp"
#include "cli/stored.hpp"
#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/text.hpp"

namespace hone::cli {
namespace {

struct Shard {
  i64 index = 0;
  i64 count = 1;

  // N counts as 0, so arrays numbered from 0 and from 1 both cover everything once.
  explicit Shard(const std::string& text) {
    if (text.empty()) return;
    const std::vector<std::string_view> parts = split(text, '/');
    const Value first = parse_value(trim(parts.front()));
    const Value second = parse_value(trim(parts.back()));
    const bool is_legal = parts.size() == 2 && first.index() == 0 && second.index() == 0 &&
                          second >= Value(1) && first >= Value(0) && first <= second;
    if (!is_legal) reject("--shard must be I/N, with I from 0 to N, but is {}", quote(text));
    count = std::get<i64>(second);
    index = std::get<i64>(first) % count;
  }
};

/// What the cache calls for. Other shards change the cache meanwhile, so these are dealt out by a
/// digest and not by their places in the list.
std::vector<Job> jobs_from_cache(const Options& options, const std::set<std::string>& kinds,
                                 Shard shard) {
  expect_cache(options);
  Options filters = options;
  filters.device.clear();
  const KeyFilter passes(filters);
  Cache cache(options.cache);
  Appraiser appraiser;
  std::vector<Job> jobs;
  std::set<ResultKey> seen;
  const auto add = [&](const ResultKey& key, const std::string& manifest, bool only_confirms) {
    const auto number =
        static_cast<i64>(std::stoul(digest({key.op_name(), key.shape}).substr(0, 8), nullptr, 16));
    if (!kinds.contains(key.device) || !passes(key, manifest) ||
        number % shard.count != shard.index)
      return;
    const std::optional<Problem> problem = appraiser.problem_of(key, manifest);
    if (!problem)
      return fmt::print(stderr,
                        "hone: warning: passing over {} {}, since that op is not at hand or has "
                        "changed its fields\n",
                        key.op_name(), key.shape);
    const ResultKey now{problem->op().key(), key.device, problem->to_string()};
    const std::optional<Result> stored = cache.result(now);
    if (stored && appraiser.appraise(*stored).status == "fresh") return;
    if (seen.insert(now).second) jobs.push_back({*problem, key.device, only_confirms});
  };
  for (const Result& result :
       options.stale ? matching_results(cache, filters) : std::vector<Result>())
    add(result.key, result.manifest, true);
  for (const Miss& miss : options.misses ? cache.misses() : std::vector<Miss>())
    add(miss.key, miss.manifest, false);
  return jobs;
}

}  // namespace

std::vector<DeviceId> devices_to_tune(const Options& options) {
  std::vector<DeviceId> devices;
  for (int index = 0; options.device.empty() && index < gpu_count(); ++index)
    devices.push_back(DeviceId::cuda(index));
  if (options.device.empty()) return devices;
  for (const std::string_view name : split(options.device, ',')) {
    const DeviceId device = resolve_device(DeviceId::parse(trim(name)));
    if (device != DeviceId::host() &&
        std::find(devices.begin(), devices.end(), device) != devices.end())
      reject("--device has {} twice", to_string(device));
    devices.push_back(device);
  }
  return devices;
}

std::vector<Job> jobs_to_tune(const Options& options) {
  const Shard shard(options.shard);
  const bool is_from_cache = options.misses || options.stale;
  if (is_from_cache && !(options.suite.empty() && options.shape_files.empty()))
    reject("--misses and --stale take their shapes from the cache, not from --suite or --shapes");
  const std::vector<Problem> problems =
      is_from_cache ? std::vector<Problem>() : requested_problems(options);
  std::set<std::string> kinds;
  for (const DeviceId device : devices_to_tune(options))
    kinds.insert(describe_device(device).key());
  if (is_from_cache) return jobs_from_cache(options, kinds, shard);

  std::vector<Job> jobs;
  for (i64 at = shard.index; at < std::ssize(problems); at += shard.count) {
    for (const std::string& kind : kinds) jobs.push_back({problems[at], kind});
  }
  return jobs;
}

}  // namespace hone::cli
