// Results as JSON, and merging them into a cache.
#pragma once

#include "cache/cache.hpp"

namespace hone {

/// Sorted, with a line for each of a result's keys, so that two exports diff well.
std::string export_results(std::vector<Result> results);

/// Throws, naming `name` and the place, unless all of it is sound.
std::vector<Result> parse_results(std::string_view json, std::string_view name);

/// A result from elsewhere, with the trials that led to it if they came along.
struct Incoming {
  Result result;
  std::vector<Trial> trials = {};
};

/// Keeps, for each problem, the first by a total order: the greatest `freshness`, the least time,
/// then a digest. So neither order nor repeats matter. Returns how many results it stored.
int merge_results(Cache& cache, const std::vector<Incoming>& incoming,
                  const std::function<int(const Result&)>& freshness);

/// Keeps the binaries that the cache has already. Returns how many it stored.
int merge_binaries(Cache& cache, Cache& from);

}  // namespace hone
