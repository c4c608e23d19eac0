#include "catalog/csv.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.hpp"

namespace hone {

std::optional<CsvRow> CsvReader::next() {
  while (!rest_.empty()) {
    CsvRow row{line_, {}};
    std::size_t column = 0;
    for (bool is_last = false; !is_last && row.fault.empty(); ++column) {
      // Empty cells at the end of a row are not kept.
      if (std::string cell = take_cell(row); !cell.empty()) {
        row.cells.resize(column);
        row.cells.push_back(std::move(cell));
      }
      if (column == kMostColumns) row.fault = fmt::format("it has over {} cells", kMostColumns);
      is_last = !rest_.starts_with(separator_);
      rest_.remove_prefix(rest_.empty() ? 0 : 1);
    }
    ++line_;
    if (!row.fault.empty()) rest_ = {};
    if (!row.fault.empty() || !row.cells.empty()) return row;
  }
  return std::nullopt;
}

std::string CsvReader::take_cell(CsvRow& row) {
  while (!rest_.starts_with(separator_) && (rest_.starts_with(' ') || rest_.starts_with('\t')))
    rest_.remove_prefix(1);
  const int first_line = line_;
  std::string cell = rest_.starts_with('"') ? take_quoted(row) : "";
  const auto ends_cell = [&](char c) { return c == separator_ || c == '\n'; };
  const std::string_view plain(rest_.begin(), std::find_if(rest_.begin(), rest_.end(), ends_cell));
  rest_.remove_prefix(plain.size());
  // Two stray quotes would swallow the rows between them.
  if (line_ > first_line && !trim(plain).empty())
    row.fault = fmt::format("a quote opens here, and the next is in a cell of line {}", line_);
  return std::string(trim(cell.append(plain)));
}

std::string CsvReader::take_quoted(CsvRow& row) {
  std::string cell;
  for (std::size_t at = 1; at < rest_.size(); ++at) {
    if (rest_[at] == '"' && !rest_.substr(++at).starts_with('"')) {
      rest_.remove_prefix(at);
      return cell;
    }
    line_ += rest_[at] == '\n' ? 1 : 0;
    cell += rest_[at];
  }
  row.fault = "a quote opens here and is never closed";
  rest_ = {};
  return cell;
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
