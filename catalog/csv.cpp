#include "catalog/csv.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace hone {

std::vector<CsvRow> parse_csv(std::string_view text, char separator, std::size_t most_rows) {
  std::vector<CsvRow> rows;
  CsvRow row{1, {""}};
  int line = 1;
  bool is_quoted = false;
  for (std::size_t at = 0; at <= text.size() && rows.size() < most_rows; ++at) {
    const char c = at < text.size() ? text[at] : '\n';
    std::string& cell = row.cells.back();
    line += c == '\n' ? 1 : 0;
    if (c == '"' && is_quoted && text.substr(at).starts_with("\"\"")) {
      cell += text[at++];
    } else if (c == '"' && (is_quoted || trim(cell).empty())) {
      is_quoted = !is_quoted;
    } else if ((is_quoted && at < text.size()) || (c != separator && c != '\n')) {
      cell += c;
    } else {
      cell = std::string(trim(cell));
      row.cells.emplace_back();
      if (c != '\n') continue;
      while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
      if (!row.cells.empty()) rows.push_back(std::move(row));
      row = {line, {""}};
    }
  }
  return rows;
}

std::string csv_line(const std::vector<std::string>& cells) {
  std::string line;
  for (const std::string& cell : cells) {
    const bool is_quoted = cell.find_first_of(",;\"\r\n") != std::string::npos;
    line += &cell == cells.data() ? "" : ",";
    line += is_quoted ? "\"" : "";
    line += cell.find_first_of("=+-@\t\r") == 0 ? "'" : "";
    for (const char c : cell) line.append(c == '"' ? 2 : 1, c);
    line += is_quoted ? "\"" : "";
  }
  return line + '\n';
}

}  // namespace hone
