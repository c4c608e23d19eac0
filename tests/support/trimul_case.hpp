#pragma once

#include <cstdint>
#include <vector>

#include "runtime/runtime.hpp"

namespace hone::test {

/// Random TriMul operands on the CPU, and the result in fp64 by plain loops. It shares no code
/// with the op's own reference.
class TrimulCase {
 public:
  enum Operand {
    kY,
    kX,
    kMask,
    kNormWeight,
    kNormBias,
    kLeftProj,
    kRightProj,
    kLeftGate,
    kRightGate,
    kOutGate,
    kOutNormWeight,
    kOutNormBias,
    kToOut
  };

  TrimulCase(const std::string& shape, std::uint32_t seed);

  const Problem& problem() const { return problem_; }
  /// An empty mask is passed as null.
  std::vector<float>& operator[](Operand operand) { return values_[operand]; }

  std::vector<double> exact() const;
  std::vector<float> run(Runtime& runtime, const Plan& plan) const;
  std::vector<float> run(Runtime& runtime, const Config& overrides = {}) const;
  /// The worst error as a share of the `fast` tolerance; infinite for NaN.
  double error(const std::vector<float>& y) const;

 private:
  Problem problem_;
  std::vector<std::vector<float>> values_;
};

}  // namespace hone::test
