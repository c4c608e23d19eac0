#include "catalog/shapes_file.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "catalog/csv.hpp"
#include "catalog/shape_rows.hpp"
#include "core/fail.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "system/user_files.hpp"

namespace hone {
namespace {

constexpr i64 kMostShapeFileBytes = 32 << 20;
constexpr int kMostRowsBeforeHeader = 100;

std::string at_line(int number) { return fmt::format("line {}", number); }

/// Unlike a title or a remark, it has a number by itself or gives something a value.
bool may_be_a_shape(std::string_view cell) {
  cell = trim(cell.substr(std::min(cell.find_first_not_of('#'), cell.size())));
  const bool is_number = cell.find_first_of("0123456789") == 0 &&
                         cell.find_first_not_of("0123456789.,;'%\t ") == std::string_view::npos;
  return is_number || (cell.find('=') < cell.find_last_not_of('=') && !cell.starts_with("sep="));
}

bool may_be_a_shape(const CsvRow& row) {
  return std::ranges::any_of(row.cells, [](const auto& cell) { return may_be_a_shape(cell); });
}

/// Whether the row is a comment. One that is not plainly in words gets a warning.
bool pass_over_comment(const CsvRow& row, ShapeRows& rows) {
  const std::string& first = row.cells.front();
  const bool is_spreadsheet_error =
      first == "#N/A" || first.find_first_of(" !?") == first.size() - 1;
  if (!first.starts_with('#') || is_spreadsheet_error) return false;
  const bool is_in_words = first == "#" || first.starts_with("# ");
  if (!is_in_words || may_be_a_shape(row)) rows.pass_over(at_line(row.line), "behind a #");
  return true;
}

struct Header {
  char separator;
  CsvRow row;
};

/// Whichever early row, with whichever separator, names the most fields.
std::optional<Header> find_header(std::string_view text, const ShapeRows& rows) {
  std::optional<Header> header;
  std::ptrdiff_t most_known = 0;
  for (const char separator : {',', ';', '\t'}) {
    CsvReader reader(text, separator);
    for (int at = 0; at < kMostRowsBeforeHeader; ++at) {
      const std::optional<CsvRow> row = reader.next();
      if (!row) break;
      const std::ptrdiff_t known =
          std::ranges::count_if(row->cells, [&](const auto& cell) { return rows.is_column(cell); });
      if (known > most_known) header = {separator, *row};
      most_known = std::max(most_known, known);
    }
  }
  return header;
}

void add_table_row(const CsvRow& row, const std::vector<std::string>& header, ShapeRows& rows) {
  const std::string place = at_line(row.line);
  const std::string& first = row.cells.front();
  if (row.cells.size() > header.size()) {
    rows.refuse(place, fmt::format("it has {} cells, and the header {}. Quote any that has the "
                                   "separator in it",
                                   row.cells.size(), header.size()));
  }
  const bool is_remark = row.cells.size() == 1 && !rows.is_column(first) &&
                         std::isalpha(static_cast<unsigned char>(first[0])) != 0 &&
                         first.find('=') == std::string::npos;
  if (is_remark) return rows.pass_over(place, "with no shape");
  if (equal_ignoring_case(first, "total") || equal_ignoring_case(first, "sum"))
    return rows.pass_over(place, "of totals");
  ShapeRows::Cells cells;
  for (std::size_t at = 0; at < row.cells.size(); ++at) {
    if (!row.cells[at].empty()) cells.emplace_back(header[at], row.cells[at]);
  }
  rows.add(place, cells);
}

void read_shape_table(std::string_view text, const Header& header, ShapeRows& rows) {
  CsvReader reader(text, header.separator);
  while (const std::optional<CsvRow> row = reader.next()) {
    if (!row->fault.empty()) rows.refuse(at_line(row->line), row->fault);
    // Two ditto marks, say, make one cell of the rows between them.
    for (int line = row->line + 1; line <= row->last_line; ++line)
      rows.pass_over(at_line(line), "inside quotes");
    if (row->line < header.row.line) {
      if (may_be_a_shape(*row)) rows.pass_over(at_line(row->line), "above the header");
    } else if (row->cells != header.row.cells && !pass_over_comment(*row, rows)) {
      add_table_row(*row, header.row.cells, rows);
    }
  }
}

void read_shape_lines(std::string_view text, ShapeRows& rows) {
  for (int number = 1; !text.empty(); ++number) {
    // A spreadsheet that saves the file puts in its own separators and quotes.
    std::string line(trim(take_line(text)));
    std::erase(line, '"');
    std::ranges::replace(line, ';', ',');
    std::ranges::replace(line, '\t', ',');
    line.erase(line.find_last_not_of(", ") + 1);
    if (!line.empty() && !pass_over_comment({number, number, {line}}, rows))
      rows.add(at_line(number), {{"shape", line}});
  }
}

/// JSON Lines are a list without its brackets. Nothing if the text is not that.
std::optional<std::string> json_lines_as_list(std::string_view text) {
  std::string list = "[";
  int items = 0;
  while (!text.empty()) {
    const std::string_view line = trim(take_line(text));
    const bool is_item = line.starts_with('{') && line.ends_with('}');
    if (!is_item && !line.empty() && !line.starts_with("//")) return std::nullopt;
    list.append(is_item && items++ > 0 ? "," : "").append(line) += '\n';
  }
  return items > 1 ? std::optional(list + ']') : std::nullopt;
}

void add_json_cells(const Json& item, ShapeRows::Cells& cells) {
  const auto is_shape = [](const auto& member) { return lower_case(member.key()) == "shape"; };
  auto members = item.items();
  // What hone itself prints has measurements beside the shape, and some are named as fields are.
  const bool is_listing =
      item.contains("device") && std::any_of(members.begin(), members.end(), is_shape);
  for (const auto& member : members) {
    const Json& value = member.value();
    if (value.is_null() || (is_listing && member.key() != "op" && !is_shape(member))) continue;
    if (value.is_object() && is_shape(member)) {
      add_json_cells(value, cells);
    } else {
      cells.emplace_back(member.key(), value.is_string() ? value.get<std::string>() : dump(value));
    }
  }
}

void add_json_item(const std::string& place, const Json& item, ShapeRows& rows) {
  if (item.is_string()) return rows.add(place, {{"shape", item.get<std::string>()}});
  if (!item.is_object())
    rows.refuse(place, "a shape is an object or a string, not " + quote(dump(item)));
  ShapeRows::Cells cells;
  add_json_cells(item, cells);
  rows.add(place, cells);
}

void add_json_items(const Json& items, ShapeRows& rows) {
  if (!items.is_array()) return add_json_item("its shape", items, rows);
  for (std::size_t index = 0; index < items.size(); ++index)
    add_json_item(fmt::format("item {}", index + 1), items[index], rows);
}

void read_shape_json(std::string_view text, const std::string& name, ShapeRows& rows) {
  const std::optional<std::string> list = json_lines_as_list(text);
  const Json json = parse_json(list ? *list : text, name);
  const auto is_list = [](const auto& member) {
    return lower_case(member.key()) == "shapes" || lower_case(member.key()) == "results";
  };
  auto members = json.items();
  if (!json.is_object() || std::none_of(members.begin(), members.end(), is_list))
    return add_json_items(json, rows);
  for (const auto& member : members) {
    if (is_list(member)) {
      add_json_items(member.value(), rows);
    } else if (member.value().is_array() || rows.is_column(member.key())) {
      rows.pass_over(quote(member.key()), "beside the list of shapes");
    }
  }
}

}  // namespace

ShapeList parse_shapes(std::string_view text, const std::string& name,
                       const std::vector<const Op*>& ops) {
  if (text.starts_with("PK\x03\x04"))
    reject("{} is a workbook or an archive. Save it as CSV", name);
  ShapeRows rows(name, ops);
  const std::string_view content = trim(text);
  if (content.starts_with('[') || content.starts_with('{') || content.starts_with("//")) {
    read_shape_json(content, name, rows);
  } else if (const std::optional<Header> header = find_header(text, rows)) {
    read_shape_table(text, *header, rows);
  } else if (content.empty() || content.find('=') != std::string_view::npos) {
    read_shape_lines(text, rows);
  } else {
    reject("{} has no header that names a field. Give it a row with some of: {}", name,
           fmt::join(rows.columns(), ", "));
  }
  return std::move(rows).finish();
}

ShapeList read_shapes(const std::filesystem::path& path, const std::vector<const Op*>& ops) {
  return parse_shapes(read_text(path, kMostShapeFileBytes), path, ops);
}

}  // namespace hone
