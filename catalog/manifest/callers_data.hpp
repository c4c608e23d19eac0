// The arguments of a real call, as test data. They lie in a folder, since a worker process needs
// them.
#pragma once

#include <filesystem>
#include <functional>

#include "hone/argument.hpp"
#include "hone/op/problem.hpp"
#include "hone/tune.hpp"

namespace hone::manifest {

class CallersData {
 public:
  using Reader = std::function<std::string()>;

  /// Throws if the data does not fit the problem.
  static void write(const std::filesystem::path& folder, const Problem& problem,
                    const TestData& data);

  explicit CallersData(std::filesystem::path folder);

  const std::filesystem::path& folder() const { return folder_; }
  const Config& shape() const { return shape_; }
  /// Those that are not at the manifest's values, by their operands.
  const std::map<int, Argument>& scalars() const { return scalars_; }
  /// Nothing if the caller gave no such array.
  std::optional<i64> bytes_of(int operand) const;
  Reader array(int operand) const;
  bool has_expected() const { return has_expected_; }
  Reader expected(int operand) const;

 private:
  std::filesystem::path folder_;
  Config shape_;
  std::map<int, Argument> scalars_;
  bool has_expected_;
};

}  // namespace hone::manifest
