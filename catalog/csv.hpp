#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hone {

struct CsvRow {
  int line;
  std::vector<std::string> cells;  ///< Trimmed, and without their quotes.
};

/// Leaves out the rows that have nothing in them.
std::vector<CsvRow> parse_csv(std::string_view text, char separator, std::size_t most_rows);

/// With its line end. A cell that a spreadsheet would take for a formula gets a ' before it.
std::string csv_line(const std::vector<std::string>& cells);

}  // namespace hone
