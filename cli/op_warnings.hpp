#pragma once

#include <fmt/format.h>

#include <set>

#include "hone/op/op.hpp"

namespace hone::cli {

/// Prints each op's warnings once.
inline void warn_of_mistakes(const std::vector<Problem>& problems) {
  std::set<const Op*> seen;
  for (const Problem& problem : problems) {
    if (!seen.insert(&problem.op()).second) continue;
    for (const std::string& warning : problem.op().warnings())
      fmt::print(stderr, "hone: warning: {}\n", warning);
  }
}

}  // namespace hone::cli
