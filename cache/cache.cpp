#include "cache/cache.hpp"

#include "cache/schema.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/json.hpp"
#include "core/trial.hpp"
#include "system/files.hpp"

namespace hone {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSelectResults =
    "SELECT op, device, shape, config, time_us, default_time_us, sources, libraries, run, tuned_at "
    "FROM results ";

fs::path default_cache_path() {
  if (const auto chosen = environment("HONE_CACHE")) return *chosen;
  if (const auto folder = environment("XDG_CACHE_HOME")) return fs::path(*folder) / "hone/cache.db";
  return fs::path(environment("HOME").value_or(".")) / ".cache/hone/cache.db";
}

/// Leaves out a row that cannot be understood, so that it neither hides the others nor keeps a new
/// tuning from replacing it.
template <class Read>
auto read_rows(Statement rows, const fs::path& path, Read read) {
  std::vector<decltype(read(rows))> all;
  while (rows.next()) {
    try {
      all.push_back(read(rows));
    } catch (const Error& error) {
      fmt::print(stderr, "hone: warning: skipping a damaged row of {}: {}\n", path.string(),
                 error.what());
    }
  }
  return all;
}

std::vector<Result> read_results(Statement rows, const fs::path& path) {
  return read_rows(std::move(rows), path, [](const Statement& row) {
    return Result{.key = {row.text(0), row.text(1), row.text(2)},
                  .config = config_from_json(row.text(3)),
                  .time_us = row.real(4).value_or(0),
                  .default_time_us = row.real(5),
                  .provenance = {row.text(6), row.text(7)},
                  .run = row.integer(8),
                  .tuned_at = row.text(9)};
  });
}

}  // namespace

Cache::Cache(const fs::path& path, std::chrono::milliseconds patience)
    : path_(fs::absolute(path.empty() ? default_cache_path() : path)), patience_(patience) {}

Database* Cache::for_reading() {
  std::error_code ignored;
  if (!database_ && fs::exists(path_, ignored)) {
    if (fs::is_directory(path_, ignored)) {
      fail(ErrorKind::cache, "the cache must be a file, but {} is a folder. Try {}", path_.string(),
           (path_ / "cache.db").string());
    }
    Database opened(path_, false, patience_);
    if (has_schema(opened)) database_ = std::move(opened);
  }
  return database_ ? &*database_ : nullptr;
}

Database& Cache::for_writing() {
  if (for_reading() == nullptr) {
    std::error_code ignored;
    fs::create_directories(path_.parent_path(), ignored);
    Database opened(path_, true, patience_);
    create_schema(opened);
    database_ = std::move(opened);
  }
  return *database_;
}

std::optional<Result> Cache::result(const ResultKey& key) {
  const std::lock_guard lock(mutex_);
  const Database* database = for_reading();
  if (database == nullptr) return std::nullopt;
  const std::string sql = std::string(kSelectResults) + "WHERE op = ? AND device = ? AND shape = ?";
  std::vector<Result> found =
      read_results(database->query(sql, key.op, key.device, key.shape), path_);
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

std::vector<Result> Cache::results(const std::string& op, const std::string& device) {
  const std::lock_guard lock(mutex_);
  const Database* database = for_reading();
  if (database == nullptr) return {};
  const std::string sql = std::string(kSelectResults) +
                          "WHERE ?1 IN ('', op) AND ?2 IN ('', device) ORDER BY op, device, shape";
  return read_results(database->query(sql, op, device), path_);
}

void Cache::store_result(const Result& result) {
  const std::lock_guard lock(mutex_);
  for_writing().execute(
      "INSERT OR REPLACE INTO results "
      "(op, device, shape, config, time_us, default_time_us, sources, libraries, run) "
      "VALUES (?, ?, ?, ?, ?, ?, ?, ?, nullif(?, 0))",
      result.key.op, result.key.device, result.key.shape, config_to_json(result.config),
      std::optional(result.time_us), result.default_time_us, result.provenance.sources,
      result.provenance.libraries, result.run);
}

RunId Cache::start_run(const ResultKey& key) {
  const std::lock_guard lock(mutex_);
  Database& database = for_writing();
  database.execute("INSERT INTO runs (op, device, shape) VALUES (?, ?, ?)", key.op, key.device,
                   key.shape);
  return database.last_row_id();
}

void Cache::store_trial(RunId run, int position, const Trial& trial) {
  const std::lock_guard lock(mutex_);
  for_writing().execute(
      "INSERT OR REPLACE INTO trials (run, position, config, stage, status, time_us, error, "
      "message) "
      "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
      run, position, config_to_json(trial.config), trial.stage, to_string(trial.status),
      trial.time_us, trial.error, trial.message);
}

std::vector<Trial> Cache::trials(RunId run) {
  const std::lock_guard lock(mutex_);
  const Database* database = for_reading();
  if (database == nullptr) return {};
  Statement rows = database->query(
      "SELECT config, status, stage, time_us, error, message FROM trials WHERE run = ? "
      "ORDER BY position",
      run);
  return read_rows(std::move(rows), path_, [](const Statement& row) {
    return Trial{config_from_json(row.text(0)),
                 parse_trial_status(row.text(1)),
                 row.text(2),
                 row.real(3),
                 row.real(4),
                 row.text(5)};
  });
}

std::optional<StoredBinary> Cache::binary(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const Database* database = for_reading();
  if (database == nullptr) return std::nullopt;
  Statement row = database->query(
      "SELECT image, checksum, compiler, registers, spill_bytes, stack_bytes, static_shared_bytes "
      "FROM binaries WHERE key = ?",
      key);
  if (!row.next()) return std::nullopt;
  const auto count = [&](int column) { return static_cast<int>(row.integer(column)); };
  StoredBinary stored{{row.text(0), {count(3), count(4), count(5), count(6)}}, row.text(2)};
  if (digest(stored.binary.image) != row.text(1)) return std::nullopt;
  return stored;
}

void Cache::store_binary(const std::string& key, const Binary& binary,
                         const std::string& compiler) {
  const Resources& resources = binary.resources;
  const std::lock_guard lock(mutex_);
  for_writing().execute(
      "INSERT OR REPLACE INTO binaries "
      "(key, compiler, registers, spill_bytes, stack_bytes, static_shared_bytes, checksum, image) "
      "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
      key, compiler, resources.registers, resources.spill_bytes, resources.stack_bytes,
      resources.static_shared_bytes, digest(binary.image), Blob{binary.image});
}

}  // namespace hone
