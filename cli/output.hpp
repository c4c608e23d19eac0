#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/json.hpp"
#include "hone/op/problem.hpp"

namespace hone::cli {

/// Goes wherever a time from the host device is shown.
constexpr const char* kHostTimeNote =
    "Times on the host device are of an emulation that exists to check kernels. They say nothing "
    "of speed on a GPU.";

/// Aligned columns on standard output. A column of numbers is aligned to the right.
class Table {
 public:
  explicit Table(std::vector<std::string> headings) : rows_{std::move(headings)} {}

  void add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }
  void print() const;
  void print_csv() const;

 private:
  std::vector<std::vector<std::string>> rows_;
};

/// "-" for nothing.
std::string format_us(std::optional<double> microseconds);
std::string format_speedup(std::optional<double> before_us, std::optional<double> after_us);
/// The fields, without choices that are at their default.
std::string brief_shape(const Problem& problem);

/// The same for a shape as the cache has it, if its op is still known.
std::string brief_shape(const std::optional<Problem>& problem, const std::string& stored);

/// The same for a range, given one of its problems.
std::string brief_range(const std::optional<Problem>& example, const std::string& stored);

/// Adds kHostTimeNote to a result whose device is the host.
Json with_host_note(Json result);
void print_json(const Json& json);

bool is_database(const std::filesystem::path& file);

/// To the file, or to standard output if that is empty or "-". It refuses to write over the cache,
/// or any other.
void write_output(const std::string& file, std::string_view text,
                  const std::filesystem::path& cache);

}  // namespace hone::cli
