#include "cli/tune_jobs.hpp"

#include <algorithm>
#include <set>

#include "cli/miss_ranges.hpp"
#include "cli/request.hpp"
#include "cli/stored.hpp"
#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/text.hpp"
#include "runtime/range_lookup.hpp"
#include "tuner/range/sampling.hpp"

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

/// What the cache calls for.
class CacheJobs {
 public:
  CacheJobs(const Options& options, std::set<std::string> kinds, Shard shard)
      : options_(options),
        filters_(without_device(options)),
        passes_(filters_),
        kinds_(std::move(kinds)),
        shard_(shard),
        cache_(options.cache) {}

  std::vector<Job> list() {
    std::vector<Job> jobs;
    if (options_.stale) {
      for (const Result& result : matching_results(cache_, filters_)) {
        if (is_ours(result.key)) add_problem(jobs, result.key, result.manifest, true);
      }
      for (const Range& range : matching_ranges(cache_, filters_)) {
        if (is_ours(range.key)) add_range(jobs, range);
      }
    }
    if (!options_.misses) return jobs;
    std::vector<Job> missed;
    for (const Miss& miss : cache_.misses()) {
      // The misses of one range must all go to one shard.
      if (is_ours({miss.key.op, miss.key.device, options_.ranges ? "" : miss.key.shape}) &&
          passes_(miss.key, miss.manifest))
        add_problem(missed, miss.key, miss.manifest, false);
    }
    std::ranges::copy(options_.ranges ? gathered_into_ranges(missed) : missed,
                      std::back_inserter(jobs));
    return jobs;
  }

 private:
  static Options without_device(Options options) {
    options.device.clear();
    return options;
  }

  /// Other shards change the cache meanwhile, so work is dealt out by a digest and not by its place
  /// in the list.
  bool is_ours(const ResultKey& key) const {
    const auto number =
        static_cast<i64>(std::stoul(digest({key.op_name(), key.shape}).substr(0, 8), nullptr, 16));
    return kinds_.contains(key.device) && number % shard_.count == shard_.index;
  }

  static void pass_over(const ResultKey& key) {
    fmt::print(stderr,
               "hone: warning: passing over {} {}, since that op is not at hand or has changed its "
               "fields\n",
               key.op_name(), key.shape);
  }

  void add_problem(std::vector<Job>& jobs, const ResultKey& key, const std::string& manifest,
                   bool only_confirms) {
    const std::optional<Problem> problem = appraiser_.problem_of(key, manifest);
    if (!problem) return pass_over(key);
    const ResultKey now{problem->op().key(), key.device, problem->to_string()};
    const std::optional<Result> stored = cache_.result(now);
    if (stored && appraiser_.appraise(*stored).status == "fresh") return;
    if (seen_.insert(now).second) jobs.push_back({*problem, key.device, only_confirms});
  }

  void add_range(std::vector<Job>& jobs, const Range& range) {
    const Op* op = appraiser_.op_of(range.key, range.manifest);
    const std::optional<ShapeRange> shapes = op != nullptr ? shapes_of(range, *op) : std::nullopt;
    if (!shapes) return pass_over(range.key);
    const ResultKey now{op->key(), range.key.device, range.key.shape};
    const std::optional<Range> stored = cache_.range(now);
    if (stored && appraiser_.appraise(*stored).status == "fresh") return;
    if (seen_.insert(now).second) jobs.push_back({*shapes, now.device, true, range});
  }

  const Options& options_;
  Options filters_;
  KeyFilter passes_;
  std::set<std::string> kinds_;
  Shard shard_;
  Cache cache_;
  Appraiser appraiser_;
  std::set<ResultKey> seen_;
};

/// The problems, then the ranges.
std::vector<Job> requested_jobs(const Options& options) {
  Options plain = options;
  std::vector<Job> ranges;
  std::set<std::string> seen;
  for (const std::string& given : options.shapes) {
    const Config shape = parse_assignments(given);
    if (options.ops.empty() || !ShapeRange::is_range(shape)) continue;
    std::erase(plain.shapes, given);
    for (const Op* op : requested_ops(options)) {
      const ShapeRange range(*op, shape);
      if (seen.insert(op->key() + " " + range.to_string()).second) ranges.push_back({range, ""});
    }
  }
  std::vector<Job> jobs;
  if (ranges.empty() || !plain.shapes.empty() || !plain.shape_files.empty() ||
      !plain.suite.empty()) {
    for (const Problem& problem : requested_problems(plain)) jobs.push_back({problem, ""});
  }
  jobs.insert(jobs.end(), ranges.begin(), ranges.end());
  return jobs;
}

}  // namespace

Problem Job::example() const {
  const auto* range = std::get_if<ShapeRange>(&shape);
  if (range == nullptr) return std::get<Problem>(shape);
  const DeviceInfo device = DeviceInfo::from_key(kind).value_or(DeviceInfo::typical("host"));
  return range->at(Sampling(*range, device).landmarks().front());
}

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
  const std::vector<Job> requested = is_from_cache ? std::vector<Job>() : requested_jobs(options);
  std::set<std::string> kinds;
  for (const DeviceId device : devices_to_tune(options))
    kinds.insert(describe_device(device).key());
  if (is_from_cache) {
    expect_cache(options);
    return CacheJobs(options, kinds, shard).list();
  }

  std::vector<Job> jobs;
  for (i64 at = shard.index; at < std::ssize(requested); at += shard.count) {
    for (const std::string& kind : kinds) jobs.push_back({requested[at].shape, kind});
  }
  return jobs;
}

}  // namespace hone::cli
