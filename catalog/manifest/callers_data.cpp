#include "catalog/manifest/callers_data.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "core/json.hpp"
#include "core/scalars.hpp"
#include "core/text.hpp"
#include "hone/op/op.hpp"
#include "system/files.hpp"

namespace hone::manifest {
namespace {

constexpr const char* kIndex = "index.json";

std::string array_file(i64 operand) { return fmt::format("array-{}", operand); }
std::string expected_file(i64 operand) { return fmt::format("expected-{}", operand); }

}  // namespace

void CallersData::write(const std::filesystem::path& folder, const Problem& problem,
                        const TestData& data) {
  const std::vector<Operand> operands = problem.op().operands(problem);
  const auto find = [&](const std::string& name, std::string_view kind, const auto& is_of_kind) {
    const auto found = std::ranges::find(operands, name, &Operand::name);
    if (found == operands.end() || !std::invoke(is_of_kind, *found))
      reject("{} has no {} named {}", problem.op().name(), kind, quote(name));
    return found - operands.begin();
  };
  const auto save = [&](const std::string& file, const Operand& operand, std::string_view bytes) {
    // A flat buffer may be longer than the kernel needs.
    if (std::ssize(bytes) < operand.bytes())
      reject("the test data for {} has {} bytes, and needs {}", operand.name, bytes.size(),
             operand.bytes());
    write_file(folder / file, bytes.substr(0, operand.bytes()));
  };
  const auto is_scalar = [](const Operand& each) { return each.role == Role::scalar; };

  for (const auto& [name, bytes] : data.arrays) {
    const i64 index = find(name, "array", std::not_fn(is_scalar));
    if (operands[index].role != Role::out) save(array_file(index), operands[index], bytes);
  }
  for (const auto& [name, bytes] : data.expected) {
    const i64 index = find(name, "array that it writes", &Operand::is_written);
    save(expected_file(index), operands[index], bytes);
  }
  for (const Operand& operand : operands) {
    if (operand.is_written() && !data.expected.empty() && !data.expected.contains(operand.name))
      reject("{} is written too, so it needs expected values", operand.name);
  }
  std::map<int, std::uint64_t> scalars;
  for (const auto& [name, value] : data.scalars) {
    const i64 index = find(name, "scalar", is_scalar);
    const Operand& operand = operands[index];
    const bool is_number =
        !std::holds_alternative<std::string>(value) && !std::isnan(number_of(value));
    const auto bits = is_number ? bits_as(operand.type, number_of(value)) : std::nullopt;
    if (!bits)
      reject("{} must be a number of {}, but is {}", name, to_string(operand.type),
             to_string(value));
    if (*bits != operand.sample.bits()) scalars[static_cast<int>(index)] = *bits;
  }
  write_file(folder / kIndex, dump(Json{{"shape", to_json(problem.values())},
                                        {"scalars", scalars},
                                        {"has_expected", !data.expected.empty()}}));
}

CallersData::CallersData(std::filesystem::path folder) : folder_(std::move(folder)) {
  const Json index = parse_json(read_file(folder_ / kIndex), kIndex);
  shape_ = to_config(index["shape"]);
  for (const auto& [operand, bits] : index["scalars"].get<std::map<int, std::uint64_t>>())
    scalars_.emplace(operand, Argument::scalar(bits));
  has_expected_ = index["has_expected"];
}

std::optional<i64> CallersData::bytes_of(int operand) const {
  const std::filesystem::path path = folder_ / array_file(operand);
  return is_there(path) ? std::optional<i64>(file_size(path)) : std::nullopt;
}

CallersData::Reader CallersData::array(int operand) const {
  return [path = folder_ / array_file(operand)] { return read_file(path); };
}

CallersData::Reader CallersData::expected(int operand) const {
  return [path = folder_ / expected_file(operand)] { return read_file(path); };
}

}  // namespace hone::manifest
