#pragma once

#include "hone/tune.hpp"

namespace hone {

/// One place in a range at which its configs were checked and timed.
struct RangeSample {
  Config sizes;  ///< Of the fields that vary.
  /// One for each of the range's configs. Nothing if that one cannot run here.
  std::vector<std::optional<double>> times_us;
};

struct RangeResult {
  std::string op;
  std::string device;
  Config shape;
  /// The first stands for the op's default, whatever that is at each size.
  std::vector<Config> configs;
  std::vector<RangeSample> samples;
  int trials = 0;
  std::string warning = {};
};

/// Finds a few configs that together are near the best for every size in a range, and stores where
/// each is the fastest. A size varies as in {"n", "64..4096"}, or follows another as in {"m", "n"}.
/// `options.budget` is for the whole range, and `options.evaluations` for each of its searches.
HONE_API RangeResult tune_range(const Op& op, Shape shape, const TuneOptions& options = {});

/// With the op that find_op() gives for a name.
HONE_API RangeResult tune_range(std::string_view op, Shape shape, const TuneOptions& options = {});

}  // namespace hone
