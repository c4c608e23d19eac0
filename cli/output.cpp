#include "cli/output.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "catalog/csv.hpp"
#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "hone/op/op.hpp"
#include "system/files.hpp"

namespace hone::cli {

void Table::print() const {
  const std::size_t columns = rows_.front().size();
  std::vector<std::size_t> widths(columns);
  std::vector<bool> is_numeric(columns, true);
  for (const std::vector<std::string>& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], row[i].size());
      const bool is_number = row[i].find_first_not_of("0123456789.-x%") == std::string::npos;
      if (&row != &rows_.front() && !is_number) is_numeric[i] = false;
    }
  }
  for (const std::vector<std::string>& row : rows_) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      line += (is_numeric[i] ? padding + row[i] : row[i] + padding) + "  ";
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

void Table::print_csv() const {
  for (std::vector<std::string> row : rows_) {
    std::replace(row.begin(), row.end(), std::string("-"), std::string());
    fmt::print("{}", csv_line(row));
  }
}

std::string format_us(std::optional<double> microseconds) {
  if (!microseconds) return "-";
  return fmt::format("{:.{}f}", *microseconds, *microseconds < 10 ? 2 : 1);
}

std::string format_speedup(std::optional<double> before_us, std::optional<double> after_us) {
  return before_us && after_us ? fmt::format("{:.2f}x", *before_us / *after_us) : "-";
}

std::string brief_shape(const Problem& problem) {
  const Config values = problem.values();
  std::vector<std::string> parts;
  for (const Field& field : problem.op().fields()) {
    // A code of 0 is a first choice, or an optional size that is not in use.
    const bool has_default = field.kind == Field::Kind::choice || field.default_value == 0;
    const bool follows_another = field.is_minor && !field.default_field.empty();
    const i64 usual = follows_another ? problem[field.default_field] : 0;
    if (field.is_ignored || ((has_default || follows_another) && problem[field.name] == usual))
      continue;
    parts.push_back(fmt::format("{}={}", field.name, to_string(values.at(field.name))));
  }
  return fmt::format("{}", fmt::join(parts, ","));
}

std::string brief_shape(const std::optional<Problem>& problem, const std::string& stored) {
  return problem ? brief_shape(*problem) : stored;
}

std::string brief_range(const std::optional<Problem>& example, const std::string& stored) {
  if (!example) return stored;
  const Config own = example->values();
  const Config brief = parse_assignments(brief_shape(*example));
  std::vector<std::string_view> parts = split(stored, ',');
  std::erase_if(parts, [&](std::string_view part) {
    const std::size_t equals = part.find('=');
    const auto field = own.find(part.substr(0, equals));
    return field != own.end() && !brief.contains(field->first) &&
           field->second == parse_value(part.substr(equals + 1));
  });
  return fmt::format("{}", fmt::join(parts, ","));
}

Json with_host_note(Json result) {
  if (result["device"] == DeviceInfo::typical("host").name) result["note"] = kHostTimeNote;
  return result;
}

void print_json(const Json& json) { fmt::print("{}\n", dump(json, 2)); }

bool is_database(const std::filesystem::path& file) {
  constexpr std::string_view kSignature = "SQLite format 3";
  std::string start(kSignature.size(), '\0');
  // Looking into a pipe would use up its start.
  if (std::error_code ignored; is_regular_file(file, ignored))
    std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  return start == kSignature;
}

void write_output(const std::string& file, std::string_view text,
                  const std::filesystem::path& cache) {
  if (file.empty() || file == "-") {
    std::fwrite(text.data(), 1, text.size(), stdout);  // A failure shows when main() flushes.
    return;
  }
  if (std::error_code ignored; std::filesystem::equivalent(file, cache, ignored))
    reject("{} is the cache itself. Name another file", file);
  if (is_database(file)) reject("{} is a cache or another database. Name another file", file);
  write_file(file, text);
}

}  // namespace hone::cli
