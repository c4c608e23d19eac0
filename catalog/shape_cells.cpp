#include "catalog/shape_cells.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone {
namespace {

constexpr std::size_t kLongestCell = 200;

// Their values may well be numbers, or yes and no, so those cannot tell them from a field.
constexpr std::array<std::string_view, 22> kOrdinaryColumns = {
    "bench", "case",  "code", "cost", "count", "date",  "day",  "id",
    "index", "label", "line", "mark", "match", "model", "name", "node",
    "note",  "patch", "task", "time", "rate",  "weight"};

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

/// Letters added, lost, changed, or swapped with the next.
std::size_t slips_between(std::string_view a, std::string_view b, std::size_t most) {
  while (!a.empty() && !b.empty() && a.front() == b.front()) {
    a.remove_prefix(1);
    b.remove_prefix(1);
  }
  if (a.empty() || b.empty()) return std::max(a.size(), b.size());
  if (most == 0) return 1;
  const auto after = [&](std::size_t in_a, std::size_t in_b) {
    return 1 + slips_between(a.substr(in_a), b.substr(in_b), most - 1);
  };
  const bool is_swap = a.size() > 1 && b.size() > 1 && a[0] == b[1] && a[1] == b[0];
  return std::min({after(1, 0), after(0, 1), after(1, 1), is_swap ? after(2, 2) : most + 1});
}

bool could_hold(const Field& field, std::string_view cell) {
  if (field.kind != Field::Kind::choice)
    return cell.find_first_not_of("0123456789.,_'%eE+ ") == std::string_view::npos;
  return std::any_of(field.choices.begin(), field.choices.end(),
                     [&](const std::string& choice) { return equal_ignoring_case(choice, cell); });
}

}  // namespace

std::string column_name(std::string_view heading) {
  std::string name =
      without(std::string(heading.substr(0, kLongestCell)), {"\xC2\xA0", "\xEF\xBB\xBF"});
  for (char& c : name) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return name;
}

Value cell_value(const Field& field, std::string_view cell) {
  // No-break spaces pad cells and, like the others here, group digits.
  std::string text = without(std::string(cell.substr(0, kLongestCell)),
                             {"\xC2\xA0", "\xE2\x80\xAF", "\xE2\x80\x99", " ", "'"});
  if (field.kind == Field::Kind::choice) return text;
  if (field.kind != Field::Kind::fraction) return integer_in(field, without(text, {"_"}));
  std::replace(text.begin(), text.end(), ',', '.');
  return parse_value(text.ends_with('%') ? text.substr(0, text.size() - 1) + "e-2" : text);
}

bool is_spreadsheet_error(std::string_view cell) {
  if (!cell.starts_with('#') || cell.size() < 3) return false;
  if (cell.find_first_not_of('#') == std::string_view::npos) return true;
  const bool is_one_word =
      cell.find_first_of(" abcdefghijklmnopqrstuvwxyz") == std::string_view::npos;
  return is_one_word &&
         (cell.find_first_of("/!?") != std::string_view::npos || cell == "#NV" || cell == "#NA");
}

bool resembles(std::string_view column, std::string_view field) {
  if (column.size() < 3 || field.size() < 3 ||
      std::find(kOrdinaryColumns.begin(), kOrdinaryColumns.end(), column) != kOrdinaryColumns.end())
    return false;
  const std::size_t most = field.size() < 5 ? 1 : 2;
  return slips_between(column, field, most) <= most;
}

bool is_misspelling(std::string_view column, const Field& field, std::string_view cell) {
  const std::string name = column_name(field.name);
  const bool has_other_letter = column.size() == name.size() &&
                                !std::is_permutation(name.begin(), name.end(), column.begin());
  return could_hold(field, cell) ||
         (name.size() >= 5 && !has_other_letter && slips_between(column, name, 1) == 1);
}

}  // namespace hone
