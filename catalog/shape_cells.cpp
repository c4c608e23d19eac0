#include "catalog/shape_cells.hpp"

#include <algorithm>
#include <cmath>

#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone {
namespace {

constexpr std::size_t kLongestCell = 200;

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

bool could_hold(const Field& field, std::string_view cell) {
  if (field.kind != Field::Kind::choice)
    return cell.find_first_not_of("0123456789.,_'%eE+ ") == std::string_view::npos;
  return std::any_of(field.choices.begin(), field.choices.end(),
                     [&](const std::string& choice) { return equal_ignoring_case(choice, cell); });
}

}  // namespace

std::string column_name(std::string_view heading) {
  return lower_case(
      without(std::string(heading.substr(0, kLongestCell)), {"\xC2\xA0", "\xEF\xBB\xBF"}));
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

bool resembles(std::string_view column, std::string_view field) {
  return column.size() >= 3 && field.size() >= 3 &&
         (std::ranges::is_permutation(column, field) ||
          edit_distance(column, field) <= (field.size() < 5 ? 1 : 2));
}

bool is_misspelling(std::string_view column, const Field& field, std::string_view cell) {
  return could_hold(field, cell) || std::ranges::is_permutation(column, column_name(field.name));
}

}  // namespace hone
