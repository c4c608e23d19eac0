#pragma once

#include <csv.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hone {

/// As many as a spreadsheet has.
constexpr std::size_t kMostColumns = 16'384;

struct CsvRow {
  int line;
  int last_line;  ///< A later one, if a quoted cell has line breaks.
  /// Trimmed, without their quotes, and without the empty ones at the end.
  std::vector<std::string> cells = {};
  /// Why the cells cannot be trusted. No row follows one that has a fault.
  std::string fault = {};
};

/// libcsv's parser, fed a line at a time so that each row knows its place.
class CsvReader {
 public:
  CsvReader(std::string_view text, char separator);
  ~CsvReader() { csv_free(&parser_); }
  CsvReader(const CsvReader&) = delete;
  CsvReader& operator=(const CsvReader&) = delete;

  /// Leaves out the rows that have nothing in them.
  std::optional<CsvRow> next();

 private:
  bool feed(std::string_view text);

  csv_parser parser_{};
  std::string_view rest_;
  CsvRow row_{0, 0};
  std::size_t columns_ = 0;
  bool is_row_open_ = false;
};

/// With its line end. A cell that a spreadsheet would take for a formula gets a ' before it.
std::string csv_line(const std::vector<std::string>& cells);

}  // namespace hone
