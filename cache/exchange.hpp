// Results as JSON, and merging them into a cache.
#pragma once

#include "cache/cache.hpp"

namespace hone {

/// Sorted, with a line for each of a result's keys, so that two exports diff well.
std::string export_results(std::vector<Result> results, std::vector<Range> ranges = {});

/// Throws, naming `name` and the place, unless all of it is sound. Its ranges are added to
/// `ranges`.
std::vector<Result> parse_results(std::string_view json, std::string_view name,
                                  std::vector<Range>* ranges = nullptr);

/// A result from elsewhere, with the trials that led to it if they came along.
struct Incoming {
  Result result;
  std::vector<Trial> trials = {};
};

/// Keeps, for each problem, the first by a total order: the greatest `freshness`, the least time,
/// then a digest. So neither order nor repeats matter. Returns how many results it stored.
int merge_results(Cache& cache, const std::vector<Incoming>& incoming,
                  const std::function<int(const Result&)>& freshness);

/// The same for ranges, whose times are of different samples: the freshest, then the latest.
int merge_ranges(Cache& cache, const std::vector<Range>& incoming,
                 const std::function<int(const Result&)>& freshness);

/// Keeps the binaries that the cache has already. Returns how many it stored.
int merge_binaries(Cache& cache, Cache& from);

}  // namespace hone
