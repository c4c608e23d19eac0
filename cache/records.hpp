// What a cache holds.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "core/binary.hpp"
#include "hone/op/integers.hpp"
#include "hone/tune.hpp"

namespace hone {

/// What a result was tuned for.
struct ResultKey {
  std::string op;      ///< Op::key().
  std::string device;  ///< DeviceInfo::key().
  std::string shape;   ///< Problem::to_string().

  std::string op_name() const { return op.substr(0, op.find('@')); }
  bool operator==(const ResultKey&) const = default;
  bool operator<(const ResultKey& other) const {
    return std::tie(op, device, shape) < std::tie(other.op, other.device, other.shape);
  }
};

/// What a result was tuned with.
struct Provenance {
  std::string sources;    ///< A digest of just the sources that its kernels include.
  std::string libraries;  ///< Such as "NVRTC 13.0; cuBLAS 13.1.0".

  bool operator==(const Provenance&) const = default;
};

/// How far from its own problem a winner has been seen to pass. What is not named here is covered
/// only at the value that it was tuned with.
struct Coverage {
  struct Interval {
    double low;
    double high;

    bool contains(long double value) const { return low <= value && value <= high; }
  };
  using Intervals = std::map<std::string, Interval>;

  Intervals fields;
  Intervals scalars;
  i64 most_bytes = 0;  ///< Of all operands together, in the largest problem that passed.
  /// The default config, if the tuning found it wrong. It then runs nowhere unchecked.
  std::optional<Config> wrong_default = {};
};

/// One tuning of one problem.
using RunId = i64;

struct Result {
  ResultKey key;
  Config config;
  double time_us = 0;
  std::optional<double> default_time_us = {};
  Provenance provenance = {};
  RunId run = 0;
  std::optional<double> roofline_us = {};  ///< Stored and printed as floor_us.
  std::vector<Config> runners_up = {};  ///< Best first. With the winner, they renew a stale result.
  std::string manifest = {};            ///< Op::manifest().
  std::string tuned_at = {};            ///< UTC, in ISO 8601. The cache fills it in if it is empty.
  std::optional<Coverage> coverage = {};  ///< Nothing for an op that is proven.
  /// code_digest() of its plan, if it has one. While that holds, its sources may change.
  std::string code = {};
};

/// A problem that was called without a fresh result of its own.
struct Miss {
  ResultKey key;
  std::string manifest;
  i64 calls = 0;
  std::string last_seen = {};
};

struct StoredBinary {
  std::string key;
  std::string compiler;
  Binary binary;
};

}  // namespace hone
