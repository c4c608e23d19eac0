#include "catalog/shapes_file.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "catalog/csv.hpp"
#include "catalog/shape_cells.hpp"
#include "catalog/shape_rows.hpp"
#include "core/fail.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "system/user_files.hpp"

namespace hone {
namespace {

constexpr i64 kMostShapeFileBytes = 32 << 20;
constexpr int kMostRowsBeforeHeader = 100;
constexpr const char* kCommentedOut = "behind a #";

std::string at_line(int number) { return fmt::format("line {}", number); }

/// Takes the first line off the text.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return trim(line);
}

/// Unlike a title or a remark, it has a number by itself or gives something a value.
bool may_be_a_shape(std::string_view cell) {
  cell = trim(cell.substr(std::min(cell.find_first_not_of('#'), cell.size())));
  const bool is_number = cell.find_first_of("0123456789") == 0 &&
                         cell.find_first_not_of("0123456789.,;|'%\t ") == std::string_view::npos;
  return is_number || (cell.find('=') < cell.find_last_not_of('=') && !cell.starts_with("sep="));
}

bool may_be_a_shape(const CsvRow& row) {
  return std::any_of(row.cells.begin(), row.cells.end(),
                     [](const std::string& cell) { return may_be_a_shape(cell); });
}

class ShapeTable {
 public:
  /// The header is whichever early row, with whichever separator, names the most fields.
  ShapeTable(std::string_view text, ShapeRows& rows) : text_(text), rows_(rows) {
    std::ptrdiff_t most_known = 0;
    for (const char mark : {',', ';', '\t', '|'}) {
      CsvReader reader(text, mark);
      for (int at = 0; at < kMostRowsBeforeHeader; ++at) {
        const std::optional<CsvRow> row = reader.next();
        if (!row) break;
        if (const std::ptrdiff_t known = columns_in(*row); known > most_known)
          std::tie(most_known, separator_, header_line_) = std::tuple(known, mark, row->line);
      }
    }
  }

  bool has_header() const { return header_line_ > 0; }

  void read() {
    CsvReader reader(text_, separator_);
    while (std::optional<CsvRow> row = reader.next()) {
      if (!row->fault.empty()) rows_.refuse(at_line(row->line), row->fault);
      if (row->line == header_line_ || is_header(*row)) {
        header_ = std::move(row->cells);
      } else if (row->line > header_line_ || (may_be_a_shape(*row) && !header_.empty())) {
        add(*row);
      } else if (may_be_a_shape(*row) || !header_.empty()) {
        rows_.pass_over(at_line(row->line), "above the header");
      }
    }
  }

 private:
  std::ptrdiff_t columns_in(const CsvRow& row) const {
    return std::count_if(row.cells.begin(), row.cells.end(),
                         [&](const std::string& cell) { return rows_.is_column(cell); });
  }

  /// Files that were joined have several.
  bool is_header(const CsvRow& row) const {
    const auto is_heading = [&](const std::string& cell) {
      return cell.empty() || rows_.is_column(cell);
    };
    return row.cells == header_ || std::all_of(row.cells.begin(), row.cells.end(), is_heading);
  }

  void add(const CsvRow& row) {
    const std::string place = at_line(row.line);
    const std::string& first = row.cells.front();
    const bool is_rule = row.cells.size() == 1 && header_.size() > 1 &&
                         first.find_first_not_of('#') == std::string::npos;
    if (first.starts_with('#') && (is_rule || !is_spreadsheet_error(first))) {
      const bool is_prose = is_rule || first == "#" || first.starts_with("# ");
      if (!is_prose || may_be_a_shape(row)) rows_.pass_over(place, kCommentedOut);
      return;
    }
    if (row.cells.size() > header_.size()) {
      rows_.refuse(place, fmt::format("it has {} cells, and the header {}. Quote any that has the "
                                      "separator in it",
                                      row.cells.size(), header_.size()));
    }
    const bool is_remark = row.cells.size() == 1 &&
                           std::isalpha(static_cast<unsigned char>(first[0])) != 0 &&
                           first.find('=') == std::string::npos;
    if (is_remark) return rows_.pass_over(place, "with no shape");
    const auto is_first = [&](const char* word) { return equal_ignoring_case(first, word); };
    if (is_first("total") || is_first("sum")) return rows_.pass_over(place, "of totals");
    ShapeRows::Cells cells;
    for (std::size_t at = 0; at < row.cells.size(); ++at) {
      if (row.cells[at].empty()) continue;
      cells.emplace_back(header_[at], row.cells[at]);
      note_quoted_rows(row.cells[at], place);
    }
    rows_.add(place, cells);
  }

  /// Two ditto marks, say, make one cell of the rows between them.
  void note_quoted_rows(std::string_view cell, const std::string& place) {
    if (cell.find('\n') == std::string_view::npos && !cell.ends_with(separator_)) return;
    while (!cell.empty()) {
      const std::string_view part = take_line(cell);
      const auto separators = std::count(part.begin(), part.end(), separator_);
      if (separators + 1 == std::ssize(header_) &&
          may_be_a_shape(CsvReader(part, separator_).next().value_or(CsvRow{})))
        rows_.pass_over("in a cell of " + place, "inside quotes");
    }
  }

  std::string_view text_;
  ShapeRows& rows_;
  char separator_ = ',';
  int header_line_ = 0;
  std::vector<std::string> header_;
};

void read_shape_lines(std::string_view text, ShapeRows& rows) {
  for (int number = 1; !text.empty(); ++number) {
    // A spreadsheet that saves the file puts in its own separators and quotes.
    std::string line(take_line(text));
    std::erase(line, '"');
    std::replace_if(
        line.begin(), line.end(), [](char c) { return c == ';' || c == '\t'; }, ',');
    if (line.find_first_not_of(", ") == std::string::npos) continue;
    const bool is_rule = line.find_first_not_of('#') == std::string_view::npos;
    if (!line.starts_with('#') || (!is_rule && is_spreadsheet_error(line))) {
      rows.add(at_line(number), {{"shape", line}});
    } else if (may_be_a_shape(line)) {
      rows.pass_over(at_line(number), kCommentedOut);
    }
  }
}

/// JSON Lines are a list without its brackets. Nothing if the text is not that.
std::optional<std::string> json_lines_as_list(std::string_view text) {
  std::string list = "[";
  int items = 0;
  while (!text.empty()) {
    const std::string_view line = take_line(text);
    const bool is_item = line.starts_with('{') && line.ends_with('}');
    if (!is_item && !line.empty() && !line.starts_with("//")) return std::nullopt;
    list.append(is_item && items++ > 0 ? "," : "").append(line) += '\n';
  }
  return items > 1 ? std::optional(list + ']') : std::nullopt;
}

void add_json_cells(const Json& item, ShapeRows::Cells& cells) {
  const auto is_shape = [](const auto& member) {
    return equal_ignoring_case(member.key(), "shape");
  };
  const auto members = item.items();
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
    return equal_ignoring_case(member.key(), "shapes") ||
           equal_ignoring_case(member.key(), "results");
  };
  const auto members = json.items();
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
  } else if (ShapeTable table(text, rows); table.has_header()) {
    table.read();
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
