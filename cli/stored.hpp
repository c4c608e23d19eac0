// What the cache holds, as today's hone sees it.
#pragma once

#include "cli/commands.hpp"
#include "runtime/selection.hpp"

namespace hone::cli {

/// Finds the ops behind stored keys, and tells whether results are fresh.
class Appraiser {
 public:
  struct Appraisal {
    std::string status;  ///< "fresh", "stale", or "unknown" if its op or its kind of device is.
    std::string reason = {};
    /// Today's digest of them for each config, if it is fresh.
    std::vector<std::string> sources = {};
  };

  /// Unless it may compile, a result whose sources have changed is stale whatever its machine code.
  explicit Appraiser(bool may_compile = true) : may_compile_(may_compile) {}

  /// With the manifest as it is now. Nothing if the op is gone, or no longer takes the shape.
  std::optional<Problem> problem_of(const ResultKey& key, const std::string& manifest);

  Appraisal appraise(const Result& result);
  /// That of its first member that is not fresh, if there is one.
  Appraisal appraise(const Range& range);

  /// Null if it is not at hand.
  const Op* op_of(const ResultKey& key, const std::string& manifest);

 private:
  std::map<std::pair<std::string, std::string>, const Op*> ops_;
  bool may_compile_;
  std::map<std::string, std::optional<Freshness>> devices_;
};

/// The ops, --shape and --device as a filter.
class KeyFilter {
 public:
  explicit KeyFilter(const Options& options);

  bool operator()(const ResultKey& key, const std::string& manifest) const;

 private:
  std::vector<const Op*> ops_;
  std::vector<std::string> names_;
  std::vector<Config> shapes_;
  std::string device_;
};

/// For a command that only reads: a --cache that is not there is an error. The default one may just
/// not have been needed yet, which is only said.
void expect_cache(const Options& options);

/// For a command that makes no sense without a cache, even the default one.
void require_cache(const Options& options);

/// Those that pass the filter, and with --stale only the stale ones.
std::vector<Result> matching_results(Cache& cache, const Options& options);
std::vector<Range> matching_ranges(Cache& cache, const Options& options);

/// "NVIDIA H100 (sm_90, 132 SMs)" without the brackets.
std::string device_name(const ResultKey& key);

/// The part of `config` that differs from `base`.
std::string changes_from(const Config& base, Config config);

/// Fastest first, then the failures.
std::vector<Trial> ranked(std::vector<Trial> trials);

}  // namespace hone::cli
