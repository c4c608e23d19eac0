#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <mutex>

#include "cache/database.hpp"
#include "cache/range.hpp"
#include "cache/records.hpp"

namespace hone {

/// Results, ranges, trials, misses and binaries in one SQLite file. Safe for many threads and many
/// processes. The file is opened on first use, and is created only by a write.
class Cache {
 public:
  enum class Access { read_write, read_only };
  /// To a stored shape; nothing if that is of no use.
  using Distance = std::function<std::optional<double>(const std::string& shape)>;

  /// An empty path means $HONE_CACHE, or else hone/cache.db in the XDG cache folder.
  explicit Cache(const std::filesystem::path& path,
                 std::chrono::milliseconds patience = std::chrono::seconds(30),
                 Access access = Access::read_write);

  const std::filesystem::path& path() const { return path_; }

  /// All that `work` writes is kept, or none of it.
  void transaction(const std::function<void()>& work);

  /// Returns use(database), or an empty value while there is nothing to read.
  template <class Use>
  auto read(Use use) {
    const std::lock_guard lock(mutex_);
    Database* const database = for_reading();
    return database != nullptr ? use(*database) : decltype(use(*database))();
  }

  std::optional<Result> result(const ResultKey& key);
  /// An empty filter matches all.
  std::vector<Result> results(const std::string& op = "", const std::string& device = "");
  /// For this op and shape, on any device.
  std::vector<Result> results_on_any_device(const ResultKey& key);
  /// The `count` nearest on this device, nearest first. Among many results it takes `distance` to
  /// be at least half the sum over the shapes' numbers of |log2((a + 1) / (b + 1))|.
  std::vector<Result> results_near(const ResultKey& key, const Distance& distance,
                                   std::size_t count);
  /// The keys that the op in a manifest had before it was edited.
  std::vector<std::string> earlier_keys(const std::string& op, const std::string& manifest);
  /// Or with ranges.
  std::vector<std::string> devices_with_results(const std::string& op);
  /// Of those that have a result, a range or a miss.
  std::vector<ResultKey> one_key_of_each_op();
  /// It also settles the problem's miss.
  void store_result(const Result& result);
  void remove_result(const ResultKey& key);

  std::vector<Range> ranges();
  std::vector<Range> ranges(const std::string& op, const std::string& device);
  std::optional<Range> range(const ResultKey& key);
  void store_range(const Range& range);
  void remove_range(const ResultKey& key);

  RunId start_run(const ResultKey& key, const Provenance& provenance);
  void finish_run(RunId run);
  /// The latest run, if it never finished and had this provenance.
  std::optional<RunId> unfinished_run(const ResultKey& key, const Provenance& provenance);
  /// Replaces the trial at that position, if there is one.
  void store_trial(RunId run, int position, const Trial& trial);
  std::vector<Trial> trials(RunId run);

  /// Adds to the counts. Only the most called are kept.
  void add_misses(const std::vector<Miss>& misses);
  /// Most called first.
  std::vector<Miss> misses();
  void remove_miss(const ResultKey& key);

  /// From any compiler if none is named. Nothing if it is absent or fails its checksum.
  std::optional<Binary> binary(const std::string& key, const std::optional<std::string>& compiler);
  void store_binary(const StoredBinary& stored);
  /// Leaves out those that fail their checksums.
  void for_each_binary(const std::function<void(const StoredBinary&)>& visit);

 private:
  /// Null while there is nothing to read.
  Database* for_reading();
  Database& for_writing();

  std::filesystem::path path_;
  std::chrono::milliseconds patience_;
  Access access_;
  std::recursive_mutex mutex_;
  std::optional<Database> database_;
  bool in_transaction_ = false;
};

}  // namespace hone
