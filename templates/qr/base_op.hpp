#pragma once

#include <memory>

#include "hone/op/op.hpp"
#include "templates/qr/checks/checks.hpp"
#include "templates/qr/plan/method.hpp"

namespace hone::qr_op {

// These keep sizes in 32 bits, offsets far inside 64, and a plan under 100,000 steps.
constexpr i64 kMaxCount = 1 << 30;
constexpr i64 kMaxReflectors = 1 << 15;
constexpr double kMaxElements = 0x1p35;

/// What geqrf, orgqr and qr have in common: their input, and the methods with their spaces.
class BaseOp : public Op {
 public:
  BaseOp(std::string name, std::string summary, Field own_field, std::vector<Suite> suites);

  void validate(const Problem& problem) const override;
  /// An input with gaps has one extent, which is all that it spans.
  std::vector<Operand> operands(const Problem& problem) const override;
  Space space(const Problem& problem, const DeviceInfo& device) const override;
  Config default_config(const Problem& problem, const DeviceInfo& device) const override;

 protected:
  /// The input, or an output in its layout with no gaps.
  static OperandSpec matrices(std::string name, Role role, Expression rows, Expression columns);

  /// The batch as the caller has it, with its strides.
  static View input(const Problem& problem, int operand = 0);
  /// A batch in the input's layout with no gaps.
  static View output(const Problem& problem, int operand, int rows, int columns);
  static int least_side(const Problem& problem);

  std::unique_ptr<const Method> method(const Problem& problem, const Config& config,
                                       const DeviceInfo& device) const;
  Judge judge(const Problem& problem) const;
  /// Of applying `k` reflectors to the triangle of `columns` columns that they reach.
  static double flops(const Problem& problem, double k, double columns);

 private:
  /// Of the matrices that the op reads and writes, the one with the most columns.
  virtual View widest(const Problem& problem) const;
  /// Whether the op makes the reflectors, or is given them.
  virtual bool factors() const;
  virtual bool forms_q(const Problem& problem) const;
  /// Whether the checks could tell if updates in plain fp16 are good enough.
  virtual bool may_round(const Problem& problem) const;
  bool suits_tiny(const Problem& problem, const DeviceInfo& device) const;
  bool is_narrow(const View& all) const;
  bool suits_strips(const Problem& problem, const DeviceInfo& device) const;
};

}  // namespace hone::qr_op
