#pragma once

#include "hone/op/op.hpp"
#include "templates/rwkv7/sizes.hpp"

namespace hone::rwkv7_op {

/// What an operand is, which gives its extents and the values that it is tested with.
enum class Kind {
  output,
  rows,            ///< [B, T, C].
  varied_rows,     ///< The same, and the hard checks change its scale.
  negated_unit,    ///< Rows whose heads have a length of about 1.
  half_unit,       ///< The same rows times -0.5.
  vector,          ///< [C].
  mix_weights,     ///< [C].
  shift_state,     ///< [B, C].
  wkv_state,       ///< [B, C / 64, 64, 64].
  activations,     ///< [B, T, F].
  preactivations,  ///< [B, T, F].
  key,             ///< [F, C].
  value,           ///< [F, C].
};

struct Slot {
  const char* name;
  Kind kind;
  bool optional = false;
};

struct Declaration {
  std::string name;  ///< After "rwkv7.".
  std::string summary;
  std::vector<Slot> slots;
  double allowed_error = 2;  ///< Times the RMS error of rounding the exact result.
  /// The same for an fp32 state, whose rounding is 2.6e-8. Its errors add up from token to token.
  double allowed_f32_error = 256;
};

/// What all the operators have in common: their fields, their operands and their checks.
class BaseOp : public Op {
 public:
  BaseOp(Declaration declaration, std::vector<Field> fields, std::vector<Suite> suites);

  void validate(const Problem& problem) const override;
  std::vector<Check> checks(const Problem& problem) const override;
  /// Every operand moved once, and a state twice.
  std::vector<StageCost> cost(const Problem& problem) const override;

 protected:
  /// The fields that every operator takes, with `own` after them.
  static std::vector<Field> fields_with(i64 channel_multiple, bool has_product,
                                        std::vector<Field> own = {});

  bool has(Kind kind) const;
  /// All the operands in order, as a kernel's first arguments.
  std::vector<KernelArgument> operand_refs() const;
  DType state_type(const Problem& problem) const;

 private:
  Plan reference(const Problem& problem) const;

  Declaration declaration_;
};

}  // namespace hone::rwkv7_op
