#pragma once

#include <optional>

#include "templates/trimul/problem.hpp"

namespace hone::trimul_op {

/// How much of a problem is worked on at a time: t[I, J] comes from the lines I of a and J of b,
/// where a line is a row of the pairs, or for `incoming` a column.
struct Cuts {
  int samples;
  int a_lines;
  int b_lines;

  /// The coarsest that keep to the problem's workspace limit, if any do. A stored gate needs whole
  /// samples.
  static std::optional<Cuts> of(const Sizes& sizes, int padding, bool stores_gate);
  static Cuts finest(const Sizes& sizes);

  bool takes_whole_samples(const Sizes& sizes) const {
    return a_lines == sizes.n && b_lines == sizes.n;
  }
  /// At least what the plan reserves.
  i64 workspace_bytes(const Sizes& sizes, int padding, bool stores_gate) const;
};

}  // namespace hone::trimul_op
