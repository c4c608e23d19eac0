// The inputs that a user's kernel is checked on.
#pragma once

#include "catalog/manifest/callers_data.hpp"
#include "catalog/manifest/planner.hpp"

namespace hone::manifest {

/// The first is what is timed. The others change only arrays that have no `data`.
enum class Input {
  typical,
  large_floats,
  negative_floats,
  zeroed_state,  ///< Floating `inout` arrays start at zero, so that a small update shows.
  integers_below_extents,
  all_bytes,
  /// Wider integers first lie just outside the arrays. If they are indices, that shows in the guard
  /// zones, and `wide_integers`, which could make the kernel fault, is not tried.
  negative_integers,
  integers_past_extents,
  wide_integers,
};

/// Writes an input's `fill` and `uploads`. Returns the arrays that it makes other than typical.
/// `callers` may be null.
std::vector<std::string> add_test_data(Check& check, const Manifest& manifest,
                                       const Planner& planner, Input input,
                                       const CallersData* callers);

/// Such as "large values".
std::string_view describe(Input input);

}  // namespace hone::manifest
