#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>  // Has fmt::join, from fmt 11 on.

#include <utility>

#include "hone/error.hpp"

namespace hone {

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

/// Refuses the caller's input.
template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorKind::invalid_argument, format, std::forward<Args>(args)...);
}

}  // namespace hone
