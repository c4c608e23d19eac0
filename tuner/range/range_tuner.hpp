#pragma once

#include "cache/range.hpp"
#include "core/shape_range.hpp"
#include "tuner/tuner.hpp"

namespace hone {

struct TunedRange {
  Range range;
  int trials = 0;
  std::string warning = {};
};

/// Searches at a few sizes, then times the configs that it found at many, adding samples where the
/// winner changes. It stores the few that are needed to be near the best at all of them. With
/// `only_confirms`, the configs of `earlier` are checked again in place of the searches.
TunedRange tune_shape_range(const ShapeRange& range, const TuneOptions& options,
                            const TuneSetup& setup, const std::optional<Range>& earlier = {});

}  // namespace hone
