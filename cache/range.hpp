#pragma once

#include "cache/records.hpp"
#include "hone/tune_range.hpp"

namespace hone {

/// A few configs for a range of sizes, with their times at samples of it.
struct Range {
  struct Member {
    Config config;
    std::string shape;  ///< A problem in the range. The config, provenance and code are for that.
    Provenance provenance = {};
    std::string code = {};
    std::optional<Coverage> coverage = {};  ///< Nothing for an op that is proven.
  };

  ResultKey key;                ///< Its shape is ShapeRange::to_string().
  std::vector<Member> members;  ///< The first stands for the op's default.
  std::vector<RangeSample> samples;
  std::string manifest = {};
  std::string tuned_at = {};  ///< As for Result.

  /// A member as the result of its own problem, which tells whether it is fresh.
  Result result_of(std::size_t member) const;
};

/// The members that run at a sample, fastest first.
std::vector<std::size_t> ranking_at(const RangeSample& sample);

}  // namespace hone
