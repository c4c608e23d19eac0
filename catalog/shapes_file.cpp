#include "catalog/shapes_file.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "catalog/csv.hpp"
#include "catalog/registry.hpp"
#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "system/user_files.hpp"
#include "templates/builtin_ops.hpp"

namespace hone {
namespace {

constexpr i64 kMostShapeFileBytes = 32 << 20;
constexpr std::size_t kMostShapes = 100'000;
constexpr std::size_t kMostRowsBeforeHeader = 100;

// What `hone cache list --csv` writes beside the shapes.
constexpr std::array<std::string_view, 9> kListingColumns = {
    "device",   "time_us", "default_time_us", "floor_us", "status",
    "tuned_at", "config",  "calls",           "last_seen"};

using Cells = std::vector<std::pair<std::string, std::string>>;

std::string without(std::string text, std::initializer_list<std::string_view> marks) {
  for (const std::string_view mark : marks) {
    for (std::size_t at = 0; (at = text.find(mark, at)) != std::string::npos;)
      text.erase(at, mark.size());
  }
  return text;
}

/// Such as 1,024 or 1.048.576.
bool is_grouped(std::string_view number, char mark) {
  const std::vector<std::string_view> groups = split(number, mark);
  const auto is_whole = [](std::string_view group) { return group.size() == 3; };
  return groups.size() > 1 && groups[0].size() <= 3 && !groups[0].starts_with('0') &&
         std::all_of(groups.begin() + 1, groups.end(), is_whole);
}

Value integer_in(const Field& field, std::string number) {
  for (const char mark : {',', '.'}) {
    const std::string_view whole =
        std::string_view(number).substr(0, number.find(mark == ',' ? '.' : ','));
    if (!is_grouped(whole, mark)) continue;
    if (number.size() <= 7 && number.ends_with(".000"))
      reject("{} is {}, which may mean two things. Write it without the point", field.name,
             quote(number));
    std::erase(number, mark);
    break;
  }
  std::replace(number.begin(), number.end(), ',', '.');
  Value value = parse_value(number);
  const auto* real = std::get_if<double>(&value);
  if (real == nullptr || *real != std::floor(*real) || std::abs(*real) > 0x1p53) return value;
  const std::size_t point = number.find('.');
  if (point != std::string::npos &&
      number.find_first_of("123456789", point) < number.find_first_of("eE")) {
    reject("{} is {}, which a spreadsheet may have rounded. Format the column as a plain number",
           field.name, quote(number));
  }
  return static_cast<i64>(*real);
}

Value value_in(const Field& field, const std::string& cell) {
  // No-break spaces pad cells and, like the others here, group digits.
  std::string text =
      without(cell.substr(0, 200), {"\xC2\xA0", "\xE2\x80\xAF", "\xE2\x80\x99", " ", "'"});
  if (field.kind == Field::Kind::choice) return text;
  if (field.kind != Field::Kind::fraction) return integer_in(field, without(text, {"_"}));
  std::replace(text.begin(), text.end(), ',', '.');
  return parse_value(text.ends_with('%') ? text.substr(0, text.size() - 1) + "e-2" : text);
}

class ShapeReader {
 public:
  ShapeReader(std::string name, const std::vector<const Op*>& ops)
      : name_(std::move(name)), ops_(ops) {
    const auto add_fields = [&](const Op& op) {
      for (const Field& field : op.fields()) {
        if (!is_column(field.name)) columns_.push_back(field.name);
      }
    };
    for (const Op* op : ops) add_fields(*op);
    for (const auto& op : builtin_ops().all()) {
      if (ops.empty()) add_fields(*op);
    }
  }

  ShapeList read(std::string_view text) && {
    const std::string_view content = trim(text);
    if (content.starts_with('[') || content.starts_with('{') || content.starts_with("//")) {
      read_json(content);
    } else if (!read_table(text)) {
      read_lines(text);
    }
    if (list_.problems.empty())
      reject("{} has no shapes{}", name_, ops_.empty() ? "" : " for " + ops_.front()->name());
    return std::move(list_);
  }

 private:
  static std::string heading(const std::string& cell) {
    return without(cell.substr(0, 200), {"\xC2\xA0", "\xEF\xBB\xBF"});
  }

  bool is_column(const std::string& cell) const {
    return std::any_of(columns_.begin(), columns_.end(),
                       [name = heading(cell)](const std::string& known) {
                         return equal_ignoring_case(known, name);
                       });
  }

  /// Notes and timings are passed over, but not what looks like a misspelt field.
  bool uses_column(const std::string& cell) {
    if (is_column(cell)) return true;
    if (std::find(kListingColumns.begin(), kListingColumns.end(), cell) != kListingColumns.end())
      return false;
    if (cell.size() > 2 && likely_meant(cell, columns_).value_or("").size() > 2)
      reject("{} is not a field. {}", quote(cell), suggest(cell, columns_));
    const std::string warning =
        fmt::format("{}: {} is not a field, and is passed over", name_, quote(cell));
    if (!cell.empty() && list_.warnings.size() < 20 &&
        std::find(list_.warnings.begin(), list_.warnings.end(), warning) == list_.warnings.end())
      list_.warnings.push_back(warning);
    return false;
  }

  template <class Work>
  void at_place(const std::string& place, Work work) {
    try {
      work();
    } catch (const Error& error) {
      reject("{}: {}: {}", name_, place, error.what());
    }
  }

  void add(const Cells& cells) {
    Cells fields;
    std::vector<const Op*> ops = ops_;
    for (const auto& [name, cell] : cells) {
      if (cell.empty()) continue;
      if (equal_ignoring_case(name, "op")) {
        std::erase_if(ops, [&op_name = cell](const Op* op) {
          return !equal_ignoring_case(op->name(), op_name);
        });
        if (ops_.empty()) ops = {&find_op(cell)};
        if (ops.empty()) return pass_over_op(cell);
      } else if (equal_ignoring_case(name, "shape")) {
        for (const auto& [field, value] : parse_assignments(cell))
          fields.emplace_back(field, to_string(value));
      } else {
        fields.emplace_back(name, cell);
      }
    }
    if (ops.empty()) reject("it names no op. Name one in the command, or add a column 'op'");
    for (const Op* op : ops) list_.problems.push_back(problem_of(*op, fields));
    if (list_.problems.size() > kMostShapes) reject("there are over {} shapes", kMostShapes);
  }

  void pass_over_op(const std::string& name) const {
    for (const Op* op : ops_) {
      if (op->manifest().empty()) builtin_ops().at(name);  // A misspelt one is refused.
    }
  }

  static Problem problem_of(const Op& op, const Cells& fields) {
    std::vector<Value> values;
    for (const auto& [name, cell] : fields) {
      const auto field = std::find_if(
          op.fields().begin(), op.fields().end(),
          [&given = name](const Field& each) { return equal_ignoring_case(each.name, given); });
      values.push_back(field == op.fields().end() ? Value(cell) : value_in(*field, cell));
    }
    std::vector<FieldValue> shape;
    shape.reserve(values.size());
    for (const Value& value : values) shape.push_back({fields[shape.size()].first, view_of(value)});
    return {op, shape};
  }

  /// The header is whichever early row, with whichever separator, names the most fields.
  bool read_table(std::string_view text) {
    std::ptrdiff_t most_known = 0;
    char separator = ',';
    std::size_t header = 0;
    for (const char mark : {',', ';', '\t', '|'}) {
      const std::vector<CsvRow> rows = parse_csv(text, mark, kMostRowsBeforeHeader);
      for (std::size_t at = 0; at < rows.size(); ++at) {
        const auto known = std::count_if(rows[at].cells.begin(), rows[at].cells.end(),
                                         [&](const std::string& cell) { return is_column(cell); });
        if (known > most_known)
          std::tie(most_known, separator, header) = std::tuple(known, mark, at);
      }
    }
    if (most_known == 0) return false;
    const std::vector<CsvRow> rows = parse_csv(text, separator, 2 * kMostShapes);
    if (rows.size() == 2 * kMostShapes) reject("{} has over {} shapes", name_, kMostShapes);
    std::vector<std::string> names;
    at_place(fmt::format("line {}", rows[header].line), [&] {
      for (const std::string& cell : rows[header].cells)
        names.push_back(uses_column(cell) ? heading(cell) : "");
    });
    for (const CsvRow& row : std::span(rows).subspan(header + 1)) {
      if (row.cells == rows[header].cells || row.cells.front().starts_with('#')) continue;
      at_place(fmt::format("line {}", row.line), [&] { add_row(names, row); });
    }
    return true;
  }

  void add_row(const std::vector<std::string>& names, const CsvRow& row) {
    if (row.cells.size() > names.size())
      reject("it has {} cells, and the header {}. Quote any that has the separator in it",
             row.cells.size(), names.size());
    Cells cells;
    for (std::size_t at = 0; at < row.cells.size(); ++at) {
      if (!names[at].empty() && !row.cells[at].empty())
        cells.emplace_back(names[at], row.cells[at]);
    }
    const bool is_remark = row.cells.size() == 1 &&
                           std::isalpha(static_cast<unsigned char>(row.cells[0][0])) != 0 &&
                           row.cells[0].find('=') == std::string::npos;
    if (!is_remark && !cells.empty()) return add(cells);
    if (list_.warnings.size() < 20)
      list_.warnings.push_back(
          fmt::format("{}: line {} has no shape, and is passed over", name_, row.line));
  }

  void read_lines(std::string_view text) {
    if (text.find('=') == std::string_view::npos && !trim(text).empty()) {
      reject("{} has no header that names a field. Give it a row with some of: {}", name_,
             fmt::join(columns_, ", "));
    }
    int number = 0;
    for (const std::string_view line : split(text, '\n')) {
      ++number;
      if (trim(line).empty() || trim(line).starts_with('#')) continue;
      at_place(fmt::format("line {}", number), [&] { add({{"shape", std::string(line)}}); });
    }
  }

  void read_json(std::string_view text) {
    // JSON Lines are a list without its brackets.
    std::vector<std::string_view> lines = split(text, '\n');
    std::erase_if(lines, [](std::string_view line) { return trim(line).empty(); });
    const bool is_lines =
        lines.size() > 1 && std::all_of(lines.begin(), lines.end(), [](std::string_view line) {
          return trim(line).starts_with('{') && trim(line).ends_with('}');
        });
    Json json = parse_json(
        is_lines ? fmt::format("[{}]", fmt::join(lines, ",\n")) : std::string(text), name_);
    for (const auto& [key, value] : json.items()) {
      if (json.is_object() &&
          (equal_ignoring_case(key, "shapes") || equal_ignoring_case(key, "results")))
        return read_items(value);
    }
    read_items(json);
  }

  void read_items(const Json& items) {
    if (!items.is_array()) return at_place("its shape", [&] { add(cells_of(items)); });
    for (std::size_t index = 0; index < items.size(); ++index)
      at_place(fmt::format("item {}", index + 1), [&] { add(cells_of(items[index])); });
  }

  Cells cells_of(const Json& item) {
    if (item.is_string()) return {{"shape", item.get<std::string>()}};
    if (!item.is_object()) reject("a shape is an object or a string, not {}", quote(dump(item)));
    // Beside a "shape", as in what hone itself prints, the other keys are not fields.
    const bool is_wrapped = item.contains("shape");
    Cells cells;
    for (const auto& [key, value] : item.items()) {
      if (value.is_null() || (is_wrapped ? key != "op" && key != "shape" : !uses_column(key)))
        continue;
      const Cells inner =
          value.is_object() && key == "shape"
              ? cells_of(value)
              : Cells{{key, value.is_string() ? value.get<std::string>() : dump(value)}};
      cells.insert(cells.end(), inner.begin(), inner.end());
    }
    return cells;
  }

  std::string name_;
  const std::vector<const Op*>& ops_;
  std::vector<std::string> columns_ = {"op", "shape"};
  ShapeList list_;
};

}  // namespace

ShapeList parse_shapes(std::string_view text, const std::string& name,
                       const std::vector<const Op*>& ops) {
  if (text.starts_with("PK\x03\x04"))
    reject("{} is a workbook or an archive. Save it as CSV", name);
  return ShapeReader(name, ops).read(text);
}

ShapeList read_shapes(const std::filesystem::path& path, const std::vector<const Op*>& ops) {
  return parse_shapes(read_text(path, kMostShapeFileBytes), path, ops);
}

}  // namespace hone
