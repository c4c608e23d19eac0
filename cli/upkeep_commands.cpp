// hone cache export, import, verify and prune.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cache/exchange.hpp"
#include "cache/upkeep.hpp"
#include "cli/output.hpp"
#include "cli/request.hpp"
#include "cli/stored.hpp"
#include "cli/t4.hpp"
#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/shape_range.hpp"
#include "core/text.hpp"
#include "system/files.hpp"
#include "system/user_files.hpp"

namespace hone::cli {
namespace {

constexpr i64 kMostImportBytes = 256 << 20;
constexpr std::string_view kJournalEnding = "-journal";

/// What a killed job leaves besides its results: a cache's journal, or a cache with nothing yet.
bool is_left_by_a_kill(const std::string& file, const std::vector<std::string>& files) {
  if (file.ends_with(kJournalEnding)) {
    const std::string cache = file.substr(0, file.size() - kJournalEnding.size());
    return std::find(files.begin(), files.end(), cache) != files.end();
  }
  std::error_code ignored;
  const bool is_empty_cache =
      std::filesystem::file_size(file, ignored) == 0 &&
      (file.ends_with(".db") || is_there(file + std::string(kJournalEnding)));
  if (is_empty_cache) fmt::print(stderr, "hone: warning: {} is empty, and is passed over\n", file);
  return is_empty_cache;
}

std::vector<Incoming> with_trials(Cache& cache, const std::vector<Result>& results) {
  std::vector<Incoming> all;
  all.reserve(results.size());
  for (const Result& result : results) all.push_back({result, cache.trials(result.run)});
  return all;
}

void export_as_cache(Cache& cache, const std::vector<Result>& results,
                     const std::vector<Range>& ranges, const std::string& file) {
  if (file.empty()) reject("--format cache needs --output FILE");
  std::error_code ignored;
  // Another process may have it open, and would then mix its journal up with the new file's.
  if (std::filesystem::is_regular_file(file, ignored) && !std::filesystem::is_empty(file, ignored))
    reject("{} is there already. Remove it, or name another file", file);
  const TemporaryFolder folder;
  Cache copy(folder.path() / "cache.db");
  copy.transaction([&] {
    merge_results(copy, with_trials(cache, results), [](const Result&) { return 0; });
    for (const Range& range : ranges) copy.store_range(range);
    merge_binaries(copy, cache);
  });
  // The journal of an earlier cache of this name would be rolled back into this one.
  std::filesystem::remove(file + std::string(kJournalEnding), ignored);
  write_output(file, read_file(copy.path()), cache.path());
}

std::string export_as_t4(Cache& cache, const std::vector<Result>& results) {
  std::vector<TuneResult> tunings;
  tunings.reserve(results.size());
  for (const Result& result : results) {
    tunings.push_back({.op = result.key.op_name(),
                       .device = device_name(result.key),
                       .shape = parse_assignments(result.key.shape),
                       .trials = cache.trials(result.run)});
  }
  return dump(t4_json(tunings), 2) + '\n';
}

/// Reads them all before anything is stored. The caches among them stay open, for their binaries.
std::vector<Incoming> read_imports(const std::vector<std::string>& files, std::list<Cache>& caches,
                                   std::vector<Range>& ranges) {
  std::vector<Incoming> incoming;
  for (const std::string& file : files) {
    if (is_left_by_a_kill(file, files)) continue;
    if (!is_database(file)) {
      for (Result& result : parse_results(
               read_text(file == "-" ? "/dev/stdin" : file, kMostImportBytes), file, &ranges))
        incoming.push_back({std::move(result)});
      continue;
    }
    Cache& other = caches.emplace_back(file, std::chrono::seconds(30), Cache::Access::read_only);
    for (Incoming& each : with_trials(other, other.results())) incoming.push_back(std::move(each));
    std::ranges::move(other.ranges(), std::back_inserter(ranges));
  }
  return incoming;
}

/// Puts a shape's fields back in the op's order, since an editor may have sorted them.
void restore_order(ResultKey& key, const std::string& manifest, Appraiser& appraiser) {
  const Op* op = appraiser.op_of(key, manifest);
  if (op == nullptr) return;
  try {
    const Config shape = parse_assignments(key.shape);
    key.shape = ShapeRange::is_range(shape) ? ShapeRange(*op, shape).to_string()
                                            : Problem(*op, shape_of(shape)).to_string();
  } catch (const Error&) {
    fmt::print(stderr,
               "hone: warning: {} cannot have the shape {} in this release, so no call will use "
               "that result\n",
               key.op_name(), quote(key.shape));
  }
}

Json census_json(const Census& census) {
  return {{"results", census.results}, {"ranges", census.ranges},     {"trials", census.trials},
          {"misses", census.misses},   {"binaries", census.binaries}, {"bytes", census.bytes}};
}

std::string describe_census(const Census& census) {
  return fmt::format("{} results, {}{} trials, {} misses and {} binaries ({})", census.results,
                     census.ranges > 0 ? fmt::format("{} ranges, ", census.ranges) : "",
                     census.trials, census.misses, census.binaries, format_bytes(census.bytes));
}

i64 parse_size(const std::string& text) {
  const std::optional<double> bytes = parse_quantity(text, {{"", 1},
                                                            {"B", 1},
                                                            {"K", 0x1p10},
                                                            {"KB", 1e3},
                                                            {"KiB", 0x1p10},
                                                            {"M", 0x1p20},
                                                            {"MB", 1e6},
                                                            {"MiB", 0x1p20},
                                                            {"G", 0x1p30},
                                                            {"GB", 1e9},
                                                            {"GiB", 0x1p30}});
  if (!bytes || *bytes > 0x1p60)
    reject("--max-size must be a size such as 500MB or 2GiB, but is {}", quote(text));
  return static_cast<i64>(*bytes);
}

}  // namespace

int export_cache(const Options& options) {
  require_cache(options);
  Cache cache(options.cache);
  const std::vector<Result> results = matching_results(cache, options);
  const std::vector<Range> ranges = matching_ranges(cache, options);
  if (options.format == "cache") {
    export_as_cache(cache, results, ranges, options.output);
    return kDone;
  }
  if (options.format == "t4" && !ranges.empty())
    fmt::print(stderr, "hone: warning: T4 has no form for a range, so {} are left out\n",
               ranges.size());
  if (results.empty() && ranges.empty())
    fmt::print(stderr, "hone: warning: {} has no such results\n", cache.path().string());
  write_output(
      options.output,
      options.format == "t4" ? export_as_t4(cache, results) : export_results(results, ranges),
      cache.path());
  return kDone;
}

int import_cache(const Options& options) {
  Appraiser appraiser(false);  // It is asked while the cache is locked.
  std::list<Cache> caches;
  std::vector<Range> ranges;
  std::vector<Incoming> incoming = read_imports(options.files, caches, ranges);
  for (Incoming& each : incoming) restore_order(each.result.key, each.result.manifest, appraiser);
  for (Range& range : ranges) restore_order(range.key, range.manifest, appraiser);

  Cache cache(options.cache);
  int results = 0;
  int binaries = 0;
  i64 left_out = 0;
  std::erase_if(caches, [&](const Cache& other) {
    std::error_code ignored;
    return std::filesystem::equivalent(other.path(), cache.path(), ignored);
  });
  const auto freshness = [&](const Result& result) {
    const Appraiser::Appraisal appraisal = appraiser.appraise(result);
    return appraisal.status == "fresh" ? 2 : appraisal.reason.starts_with("libraries") ? 1 : 0;
  };
  cache.transaction([&] {
    results = merge_results(cache, incoming, freshness) + merge_ranges(cache, ranges, freshness);
    for (Cache& other : caches) {
      binaries += options.binaries ? merge_binaries(cache, other) : 0;
      left_out += options.binaries ? 0 : take_census(other).binaries;
    }
  });
  if (left_out > 0)
    fmt::print(
        stderr,
        "{} binaries were left out, since they are code. If you trust them, add --binaries.\n",
        left_out);
  options.json ? print_json({{"read", incoming.size() + ranges.size()},
                             {"stored", results},
                             {"binaries", binaries}})
               : fmt::print("Stored {} of {} results, and {} binaries, in {}\n", results,
                            incoming.size() + ranges.size(), binaries, cache.path().string());
  return kDone;
}

int verify(const Options& options) {
  require_cache(options);
  Cache cache(options.cache);
  const std::vector<std::string> faults = verify_cache(cache);
  if (options.json) {
    print_json({{"ok", faults.empty()}, {"faults", faults}});
  } else if (faults.empty()) {
    fmt::print("{} is sound: {}\n", cache.path().string(), describe_census(take_census(cache)));
  }
  for (const std::string& fault : faults)
    fmt::print(stderr, "hone: {}: {}\n", cache.path().string(), fault);
  return faults.empty() ? kDone : kWorkFailed;
}

int prune(const Options& options) {
  Pruning pruning{.is_dry_run = options.dry_run};
  // Seconds, as in other options, would empty the cache of someone who meant days.
  if (parse_quantity(options.older_than, {{"", 1}}).value_or(0) > 0)
    reject("--older-than needs a unit, as in {}d", trim(options.older_than));
  if (!options.older_than.empty())
    pruning.older_than = parse_duration("--older-than", options.older_than, true);
  if (!options.max_size.empty()) pruning.most_bytes = parse_size(options.max_size);
  if (!options.stale && !pruning.older_than && !pruning.most_bytes)
    reject("say what to prune: --older-than, --stale or --max-size");
  require_cache(options);
  Cache cache(options.cache);
  if (options.stale) {
    for (const Result& result : matching_results(cache, options))
      pruning.results.push_back(result.key);
    for (const Range& range : matching_ranges(cache, options)) pruning.ranges.push_back(range.key);
  }

  const Census before = take_census(cache);
  const Census left = prune_cache(cache, pruning);
  const Census gone{before.results - left.results,
                    before.trials - left.trials,
                    before.misses - left.misses,
                    before.binaries - left.binaries,
                    std::max<i64>(before.bytes - left.bytes, 0),
                    before.ranges - left.ranges};
  options.json ? print_json({{"dry_run", options.dry_run},
                             {"removed", census_json(gone)},
                             {"left", census_json(left)}})
               : fmt::print("{} {}, leaving {}\n", options.dry_run ? "Would remove" : "Removed",
                            describe_census(gone), describe_census(left));
  if (left.bytes > pruning.most_bytes.value_or(left.bytes))
    fmt::print(stderr,
               "hone: warning: that is still over --max-size, which never removes a result. "
               "--older-than and --stale do\n");
  return kDone;
}

}  // namespace hone::cli
