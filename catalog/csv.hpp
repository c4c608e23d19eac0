#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hone {

/// As many as a spreadsheet has.
constexpr std::size_t kMostColumns = 16'384;

struct CsvRow {
  int line;
  std::vector<std::string> cells;  ///< Trimmed, and without their quotes.
  /// Why the cells cannot be trusted. No row follows one that has a fault.
  std::string fault = {};
};

class CsvReader {
 public:
  CsvReader(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  /// Leaves out the rows that have nothing in them.
  std::optional<CsvRow> next();

 private:
  std::string take_cell(CsvRow& row);
  std::string take_quoted(CsvRow& row);

  std::string_view rest_;
  char separator_;
  int line_ = 1;
};

/// With its line end. A cell that a spreadsheet would take for a formula gets a ' before it.
std::string csv_line(const std::vector<std::string>& cells);

}  // namespace hone
