#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "runtime/runtime.hpp"

namespace hone::test {

Problem trimul_problem(const std::string& shape);

/// Random TriMul operands on the CPU, and the result in fp64 by plain loops. It shares no code
/// with the op's own reference.
class TrimulCase {
 public:
  /// The weights must be plain.
  TrimulCase(const std::string& shape, std::uint32_t seed);

  const Problem& problem() const { return problem_; }
  /// An array by its operand's name. An empty one is passed as null. Values are rounded to the
  /// operand's type when they are used.
  std::vector<float>& operator[](const std::string& name) { return values_.at(name); }

  std::vector<double> exact() const;
  std::vector<float> run(Runtime& runtime, const Plan& plan) const;
  std::vector<float> run(Runtime& runtime, const Config& overrides = {}) const;
  /// The worst error as a share of the problem's tolerance; infinite for NaN.
  double error(const std::vector<float>& y) const;

 private:
  Problem problem_;
  std::map<std::string, std::vector<float>> values_;
};

}  // namespace hone::test
