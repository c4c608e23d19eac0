// A thin layer over SQLite. Every failure is an ErrorKind::cache that names the file.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "hone/op/integers.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace hone {

class Database;

struct Blob {
  std::string_view bytes;
};

/// A query with its values bound. Values never become part of the SQL.
class Statement {
 public:
  /// Steps to the next row; false at the end.
  bool next();

  i64 integer(int column) const;
  std::optional<double> real(int column) const;
  std::string text(int column) const;  ///< Blobs too.

 private:
  friend class Database;
  struct Finalize {
    void operator()(sqlite3_stmt* statement) const;
  };

  Statement(const Database& database, std::string_view sql);
  void bind(i64 value);
  void bind(int value) { bind(i64{value}); }
  void bind(std::optional<double> value);
  void bind(std::string_view value);
  void bind(Blob value);

  const Database& database_;
  std::unique_ptr<sqlite3_stmt, Finalize> statement_;
  int bound_ = 0;
};

class Database {
 public:
  /// `write` falls back to `read` if the file cannot be written.
  enum class Mode { read, write, create };

  /// `patience` is how long to wait for a lock.
  Database(std::filesystem::path path, Mode mode, std::chrono::milliseconds patience);

  template <class... Values>
  Statement query(std::string_view sql, const Values&... values) const {
    Statement statement(*this, sql);
    (statement.bind(values), ...);
    return statement;
  }

  template <class... Values>
  void execute(std::string_view sql, const Values&... values) {
    query(sql, values...).next();
  }

  /// Any number of statements, with no values.
  void execute_script(const char* sql);
  /// Holds the write lock from the start, and undoes everything if `work` throws.
  void transaction(const std::function<void()>& work);
  /// Ends any open transaction, and keeps none of it.
  void abandon() noexcept;

  /// A writer that was killed leaves a journal, which must be rolled back before the file is read.
  /// If this connection may not do that, it reads a private copy for as long as the journal is
  /// there.
  void get_past_hot_journal();

  i64 last_row_id() const;
  /// The rows that the last statement changed.
  i64 changes() const;

  const std::filesystem::path& path() const { return path_; }

 private:
  friend class Statement;
  struct Close {
    void operator()(sqlite3* connection) const;
  };

  using Connection = std::unique_ptr<sqlite3, Close>;

  void check(int status) const;
  /// Null if the journal went meanwhile.
  Connection rolled_back_copy() const;

  std::filesystem::path path_;
  std::string journal_;
  Connection connection_;
  Connection set_aside_;  ///< The one to the file itself, while a copy is read.
  std::filesystem::file_time_type copied_journal_time_;
};

std::string sqlite_version();

}  // namespace hone
