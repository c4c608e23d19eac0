#include "cache/database.hpp"

#include <sqlite3.h>

#include "core/fail.hpp"
#include "system/files.hpp"

namespace hone {
namespace {

std::string_view remedy_for(int status) {
  switch (status & 0xFF) {
    case SQLITE_BUSY: return "Another process is holding it; try again";
    case SQLITE_FULL: return "Free some disk space";
    case SQLITE_NOTADB:
    case SQLITE_CORRUPT:
      return "It was left as it is. Move it away, or name another with --cache or HONE_CACHE";
    default: return "Check its permissions, or name another with --cache or HONE_CACHE";
  }
}

/// SQLite looks for a hot journal at the start of any read.
constexpr const char* kAnyRead = "PRAGMA schema_version";

bool cannot_roll_back(sqlite3* connection) {
  if (sqlite3_exec(connection, kAnyRead, nullptr, nullptr, nullptr) == SQLITE_OK) return false;
  // The file, the journal or their folder is not writable.
  const int status = sqlite3_extended_errcode(connection);
  return status == SQLITE_READONLY_ROLLBACK || status == SQLITE_CANTOPEN ||
         status == SQLITE_IOERR_DELETE;
}

/// Of a file that is not there, the least of times.
std::filesystem::file_time_type time_written(const std::string& file) {
  std::error_code ignored;
  return std::filesystem::last_write_time(file, ignored);
}

}  // namespace

void Statement::Finalize::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Statement::Statement(const Database& database, std::string_view sql) : database_(database) {
  sqlite3_stmt* prepared = nullptr;
  database.check(sqlite3_prepare_v2(database.connection_.get(), sql.data(),
                                    static_cast<int>(sql.size()), &prepared, nullptr));
  statement_.reset(prepared);
}

void Statement::bind(i64 value) {
  database_.check(sqlite3_bind_int64(statement_.get(), ++bound_, value));
}

void Statement::bind(std::optional<double> value) {
  database_.check(value ? sqlite3_bind_double(statement_.get(), ++bound_, *value)
                        : sqlite3_bind_null(statement_.get(), ++bound_));
}

void Statement::bind(std::string_view value) {
  database_.check(sqlite3_bind_text64(statement_.get(), ++bound_, value.empty() ? "" : value.data(),
                                      value.size(), SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Statement::bind(Blob value) {
  database_.check(sqlite3_bind_blob64(statement_.get(), ++bound_, value.bytes.data(),
                                      value.bytes.size(), SQLITE_TRANSIENT));
}

bool Statement::next() {
  const int status = sqlite3_step(statement_.get());
  if (status != SQLITE_ROW && status != SQLITE_DONE) database_.check(status);
  return status == SQLITE_ROW;
}

i64 Statement::integer(int column) const { return sqlite3_column_int64(statement_.get(), column); }

std::optional<double> Statement::real(int column) const {
  if (sqlite3_column_type(statement_.get(), column) == SQLITE_NULL) return std::nullopt;
  return sqlite3_column_double(statement_.get(), column);
}

std::string Statement::text(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  if (bytes == nullptr) return {};
  return {bytes, static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void Database::Close::operator()(sqlite3* connection) const { sqlite3_close(connection); }

Database::Database(std::filesystem::path path, Mode mode, std::chrono::milliseconds patience)
    : path_(std::move(path)) {
  sqlite3* opened = nullptr;
  // Made absolute, so that ":memory:" and "file:..." are file names like any other.
  const int status = sqlite3_open_v2(
      std::filesystem::absolute(path_).c_str(), &opened,
      mode == Mode::read ? SQLITE_OPEN_READONLY
                         : SQLITE_OPEN_READWRITE | (mode == Mode::create ? SQLITE_OPEN_CREATE : 0),
      nullptr);
  connection_.reset(opened);
  check(status);
  check(sqlite3_busy_timeout(opened, static_cast<int>(patience.count())));
  journal_ = std::string(sqlite3_db_filename(opened, "main")) + "-journal";
}

void Database::get_past_hot_journal() {
  const bool is_in_use = sqlite3_get_autocommit(connection_.get()) == 0 ||
                         sqlite3_next_stmt(connection_.get(), nullptr) != nullptr;
  if (is_in_use) return;
  const std::filesystem::file_time_type written = time_written(journal_);
  if (set_aside_ && written == copied_journal_time_) return;
  if (set_aside_) connection_ = std::move(set_aside_);
  if (written == std::filesystem::file_time_type::min()) return;
  if (!cannot_roll_back(connection_.get())) return check(sqlite3_errcode(connection_.get()));
  if (Connection copy = rolled_back_copy(); copy && time_written(journal_) == written) {
    set_aside_ = std::exchange(connection_, std::move(copy));
    copied_journal_time_ = written;
  }
}

Database::Connection Database::rolled_back_copy() const try {
  namespace fs = std::filesystem;
  // The connection outlives the folder, so not even a kill leaves the copy behind.
  const TemporaryFolder folder;
  const fs::path copy = folder.path() / "cache";
  for (const auto& [from, to] :
       {std::pair(fs::path(journal_), folder.path() / "cache-journal"), std::pair(path_, copy)}) {
    fs::copy_file(from, to);
    fs::permissions(to, fs::perms::owner_write, fs::perm_options::add);
  }
  Database(copy, Mode::write, {}).execute_script(kAnyRead);
  return std::move(Database(copy, Mode::read, {}).connection_);
} catch (const std::runtime_error& error) {
  if (!is_there(journal_)) return nullptr;
  fail(ErrorKind::cache,
       "the cache {0} was left in the middle of a write, and no copy could be mended ({1}). Run "
       "`hone cache verify --cache {0}` as a user who may write to it",
       path_.string(), error.what());
}

void Database::execute_script(const char* sql) {
  check(sqlite3_exec(connection_.get(), sql, nullptr, nullptr, nullptr));
}

void Database::transaction(const std::function<void()>& work) {
  // A plain BEGIN would fail at once, whatever the patience, if it met a writer on upgrading.
  execute_script("BEGIN IMMEDIATE");
  try {
    work();
    execute_script("COMMIT");
  } catch (...) {
    abandon();
    throw;
  }
}

void Database::abandon() noexcept {
  sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
}

i64 Database::last_row_id() const { return sqlite3_last_insert_rowid(connection_.get()); }

i64 Database::changes() const { return sqlite3_changes(connection_.get()); }

void Database::check(int status) const {
  if (status == SQLITE_OK) return;
  fail(ErrorKind::cache, "cannot use the cache {}: {}. {}", path_.string(),
       sqlite3_errmsg(connection_.get()), remedy_for(status));
}

std::string sqlite_version() { return sqlite3_libversion(); }

}  // namespace hone
