#pragma once

#include "tests/support/testbed.hpp"

namespace hone::test {

/// A long plan with branches, of the form that a blocked factorisation has. Its operands are
/// `out`, `in` and the scalar `factor`; only its first and last steps touch them.
struct ChainPlan {
  static constexpr int kWidth = 32;
  static constexpr int kDiamonds = 100;
  static constexpr i64 kBytes = kWidth * i64{sizeof(int)};

  static Launch combine(Ref to, Ref from, Ref other, KernelArgument factor) {
    static const auto kSources = test_sources();
    return {.kernel = {kSources, "plain_cuda.cu", "combine"},
            .block = {kWidth},
            .arguments = {to, from, other, std::move(factor)}};
  }

  static Plan plan() {
    // v becomes 2 v + v on one branch and -3 v + v on the other, and then their sum: v again.
    Plan diamond;
    const Ref v{0};
    const Ref left = diamond.reserve("left", kBytes);
    const Ref right = diamond.reserve("right", kBytes);
    diamond.add("", combine(left, v, v, 2), {});
    diamond.add("", combine(right, v, v, -3), {});
    diamond.add("", combine(v, left, right, 1));

    Plan whole;
    const Ref value = whole.reserve("value", kBytes);
    whole.add("", combine(value, Ref{1}, Ref{1}, 1));
    for (int i = 0; i < kDiamonds; ++i) whole.append(diamond, {value});
    whole.add("", combine(Ref{0}, value, Ref{1}, ScalarOperand{2}));
    return whole;
  }

  static std::vector<Operand> operands() {
    return {{"out", Role::out, DType::i32, {kWidth}},
            {"in", Role::in, DType::i32, {kWidth}},
            {"factor", Role::scalar, DType::i32}};
  }

  static std::vector<int> expected(int input, int factor) {
    std::vector<int> values(kWidth, 2 * input * factor + input);
    return values;
  }
};

}  // namespace hone::test
