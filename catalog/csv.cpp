#include "catalog/csv.hpp"

#include <fmt/format.h>

#include "core/text.hpp"

namespace hone {

CsvReader::CsvReader(std::string_view text, char separator) : rest_(text) {
  csv_init(&parser_, 0);
  csv_set_delim(&parser_, separator);
  csv_set_term_func(&parser_, [](unsigned char c) { return c == '\n' ? 1 : 0; });
  csv_set_blk_size(&parser_, 1 << 20);  // Its buffer grows by this much at a time.
}

std::optional<CsvRow> CsvReader::next() {
  while (!rest_.empty() && row_.fault.empty()) {
    if (!is_row_open_) row_ = {row_.last_line + 1, row_.last_line};
    ++row_.last_line;
    const std::string_view line = take_line(rest_);
    if (line.empty() && !is_row_open_) continue;
    // A title may have quotes anywhere. Past a line break, a stray one would swallow rows.
    csv_set_opts(&parser_, CSV_REPALL_NL | (is_row_open_ ? CSV_STRICT : 0));
    is_row_open_ = true;
    if (!feed(line) || !feed("\n") || (is_row_open_ && rest_.empty()))
      row_.fault = "a quote opens here and is never closed at the end of a cell";
    if (!row_.fault.empty() || (!is_row_open_ && !row_.cells.empty())) return row_;
  }
  return std::nullopt;
}

bool CsvReader::feed(std::string_view text) {
  const auto end_cell = [](void* bytes, std::size_t size, void* reader) {
    CsvReader& self = *static_cast<CsvReader*>(reader);
    const std::string_view cell = trim({static_cast<const char*>(bytes), size});
    if (++self.columns_ > kMostColumns) {
      if (self.row_.fault.empty())
        self.row_.fault = fmt::format("it has over {} cells", kMostColumns);
    } else if (!cell.empty()) {
      self.row_.cells.resize(self.columns_);
      self.row_.cells.back() = cell;
    }
  };
  const auto end_row = [](int /*line_end*/, void* reader) {
    static_cast<CsvReader*>(reader)->is_row_open_ = false;
    static_cast<CsvReader*>(reader)->columns_ = 0;
  };
  return csv_parse(&parser_, text.data(), text.size(), end_cell, end_row, this) == text.size();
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
