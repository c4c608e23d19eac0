// The inputs that TriMul is checked on.
#pragma once

#include <optional>

#include "hone/op/steps.hpp"
#include "templates/trimul/problem.hpp"

namespace hone::trimul_op {

struct TestInput {
  const char* name;
  RandomValues x = {};
  float mask_chance = 1;
  float mask_value = 1;
  float projection_gain = 1;
  float shut_by =
      0;  ///< Comes off each gate's bias. The weights that meet the gate make up for it.
  bool has_loud_sample = false;  ///< The last sample's mask is far larger than the others'.
};

inline constexpr TestInput kTestInputs[] = {
    {.name = "normal input"},
    {.name = "Cauchy input, half masked", .x = {Distribution::cauchy, 2}, .mask_chance = 0.5F},
    {.name = "mean far above spread, mostly masked", .x = {.offset = 1000}, .mask_chance = 0.1F},
    {.name = "a and b in the thousands", .mask_value = 10, .projection_gain = 100},
    {.name = "all masked", .mask_chance = 0},
    {.name = "gates nearly shut", .shut_by = 10},
    {.name = "one sample's mask far above the others'", .has_loud_sample = true},
};

/// Factors that make the inputs milder.
struct Tempering {
  float means = 1;       ///< Of the biases that give a and b their means.
  float shut_gates = 1;  ///< Of the weights of a's and b's gates, where those are nearly shut.
};

/// Fills the same arrays, wherever they lie, in the same way every time.
class Filler {
 public:
  /// `input` is one of kTestInputs.
  Filler(const Sizes& sizes, const TestInput& input, Tempering tempering = {})
      : sizes_(sizes), input_(input), tempering_(tempering), seed_(100 * (&input - kTestInputs)) {}

  void fill_input(Plan& plan, Ref x, Ref mask) const;
  /// The weights' arrays: the operands from `first`, or new ones in the plan's workspace.
  std::vector<Ref> fill_weights(Plan& plan, std::optional<int> first) const;

 private:
  RandomValues values_of(Weight weight) const;
  float scale_of(Weight weight) const;

  const Sizes& sizes_;
  const TestInput& input_;
  Tempering tempering_;
  i64 seed_;
};

}  // namespace hone::trimul_op
