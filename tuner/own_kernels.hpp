#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "embedded/tuner_files.hpp"
#include "hone/op/plan.hpp"

namespace hone {

/// A launch of a kernel in kernels/inspect.cuh, with a thread for each of `count` items.
inline Launch own_launch(std::string entry, i64 count, std::vector<KernelArgument> arguments) {
  static const auto kSources = std::make_shared<const SourceTree>(embedded::tuner_files());
  constexpr i64 kThreads = 256;
  return {.kernel = {kSources, "kernels/inspect.cuh", std::move(entry)},
          .grid = {std::clamp<i64>(ceil_div(count, kThreads), 1, i64{1} << 30)},
          .block = {kThreads},
          .arguments = std::move(arguments),
          .persistent = true};
}

}  // namespace hone
