#pragma once

#include <chrono>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "cache/database.hpp"
#include "core/binary.hpp"
#include "hone/tune.hpp"

namespace hone {

/// What a result was tuned for.
struct ResultKey {
  std::string op;
  std::string device;  ///< DeviceInfo::key().
  std::string shape;   ///< Problem::to_string().
};

/// What a result was tuned with. If either part has changed since, the result is stale.
struct Provenance {
  std::string sources;    ///< A digest of just the sources that its kernels include.
  std::string libraries;  ///< Such as "NVRTC 13.0; cuBLAS 13.1.0".

  bool operator==(const Provenance&) const = default;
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
  std::string tuned_at = {};  ///< Set by the cache: UTC, in ISO 8601.
};

struct StoredBinary {
  Binary binary;
  std::string compiler;
};

/// Results, trials and binaries in one SQLite file. Safe for many threads and many processes. The
/// file is opened on first use, and is created only by a write.
class Cache {
 public:
  /// An empty path means $HONE_CACHE, or else hone/cache.db in the XDG cache folder.
  explicit Cache(const std::filesystem::path& path,
                 std::chrono::milliseconds patience = std::chrono::seconds(30));

  const std::filesystem::path& path() const { return path_; }

  std::optional<Result> result(const ResultKey& key);
  /// An empty filter matches all.
  std::vector<Result> results(const std::string& op = "", const std::string& device = "");
  void store_result(const Result& result);

  RunId start_run(const ResultKey& key);
  /// Replaces the trial at that position, if there is one.
  void store_trial(RunId run, int position, const Trial& trial);
  std::vector<Trial> trials(RunId run);

  /// Nothing if it is absent or fails its checksum.
  std::optional<StoredBinary> binary(const std::string& key);
  void store_binary(const std::string& key, const Binary& binary, const std::string& compiler);

 private:
  /// Null while there is nothing to read.
  Database* for_reading();
  Database& for_writing();

  std::filesystem::path path_;
  std::chrono::milliseconds patience_;
  std::mutex mutex_;
  std::optional<Database> database_;
};

}  // namespace hone
