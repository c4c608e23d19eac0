#pragma once

#include <fmt/format.h>

#include <string>

#include "system/files.hpp"

namespace hone {

inline bool is_switched_on(const char* variable) {
  return environment(variable).value_or("0") != "0";
}

inline bool is_logging() {
  static const bool kIsOn = is_switched_on("HONE_LOG");
  return kIsOn;
}

/// A line on standard error, if HONE_LOG is set.
template <class... Args>
void log_decision(fmt::format_string<Args...> format, Args&&... args) {
  if (is_logging())
    std::fprintf(stderr, "hone: %s\n", fmt::format(format, std::forward<Args>(args)...).c_str());
}

}  // namespace hone
