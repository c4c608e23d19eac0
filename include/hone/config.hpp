#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <variant>

#include "hone/export.hpp"

namespace hone {

using Value = std::variant<std::int64_t, double, std::string>;

/// A value for each of an op's parameters.
using Config = std::map<std::string, Value, std::less<>>;

/// Where the dispatcher found a config, best first.
enum class Origin {
  pinned,    ///< The caller named it.
  tuned,     ///< Tuned for this problem on this kind of device.
  range,     ///< Tuned for a range of sizes that has this problem in it.
  stale,     ///< Tuned for this problem, but with other kernels or libraries.
  nearest,   ///< Tuned for the most similar problem.
  sibling,   ///< Tuned on another kind of GPU with the same architecture.
  fallback,  ///< The op's default.
};

/// The config that a call runs with, and why.
struct Choice {
  Config config;
  Origin origin = Origin::fallback;
  std::string tuned_shape;  ///< The problem that it was tuned for, if any.
  std::string source = {};  ///< The cache file that has that result, or "shipped".
};

HONE_API std::string to_string(const Value& value);
/// "NAME=VALUE,NAME=VALUE", sorted by name.
HONE_API std::string to_string(const Config& config);
/// "pinned", "tuned", "range", "stale", "nearest", "sibling" or "default".
HONE_API std::string_view to_string(Origin origin);

}  // namespace hone
