#include "hone/op/expression.hpp"

#include <fmt/format.h>

#include "tests/support/testbed.hpp"

namespace hone::test {
namespace {

i64 value_of(const std::string& text) {
  return Expression(text, {"n", "TILE", "MODE", "RATE"}, "file: key")(
      {{"n", 100}}, {{"TILE", 32}, {"MODE", "fast"}, {"RATE", 0.5}});
}

TEST(Expressions, ReadAsInCAndPython) {
  for (const auto& [text, value] :
       std::map<std::string, i64>{{"1 + 2 * 3 - 4", 3},
                                  {"ceil_div(n, TILE)", 4},
                                  {"round_up(n,TILE)", 128},
                                  {"-7 / 2", -4},
                                  {"-7 % 4", 1},
                                  {"n // 3", 33},
                                  {"-2 ** 3 ** 2", -512},
                                  {"1 << 4 | 3 & ~2", 17},
                                  {"n & 4 == 4", 1},
                                  {"16 <= TILE <= 31", 0},
                                  {"not TILE > 64 and (0 or !0)", 1},
                                  {"MODE == 'fast' ? min(n, 7, TILE) : 1 / 0", 7},
                                  {"0 && 1 / 0", 0},
                                  {"RATE < 1", 1},
                                  {"abs(-0x10) >> 1", 8}}) {
    EXPECT_EQ(value_of(text), value) << text;
  }
}

TEST(Expressions, MistakesAreNamed) {
  for (const auto& [text, message] : std::map<std::string, std::string>{
           {"n / (TILE - 32)", "division by zero with TILE=32,n=100"},
           {"n ** 10", "overflows"},
           {"(-2) ** 63 / -1", "overflows"},
           {"99999999999999999999", "overflows"},
           {"TLIE", "Did you mean 'TILE'"},
           {"ceildiv(n, 2)", "Did you mean 'ceil_div'"},
           {"ceil_div(n)", "takes 2 arguments"},
           {"(n", "')' is missing"},
           {"n = 4", "'=='"},
           {"n +", "ends where"},
           {"0.5 * n", "neither an integer"},
           {"MODE + 1", "'fast' is text, and not an integer"},
           {std::string(100, '(') + "1", "nested more than 64"},
           {std::string(5000, '1'), "over 4096"}}) {
    EXPECT_TRUE(fails_with([&given = text] { value_of(given); }, ErrorKind::invalid_argument,
                           {"file: key", message}));
  }
}

/// A random expression with its value, which is nothing if it overflows.
std::pair<std::string, std::optional<i64>> random_expression(std::mt19937& random, int depth) {
  if (depth == 0) {
    const i64 value = static_cast<i64>(random() % 7) << random() % 30;
    return {std::to_string(value), value};
  }
  const auto [left, a] = random_expression(random, depth - 1);
  const auto [right, b] = random_expression(random, static_cast<int>(random() % depth));
  const char operation = "+-*"[random() % 3];
  const __int128 x = a.value_or(0);
  const __int128 exact = operation == '+'   ? x + b.value_or(0)
                         : operation == '-' ? x - b.value_or(0)
                                            : x * b.value_or(0);
  const bool fits = a && b && exact == static_cast<i64>(exact);
  return {fmt::format("({}{}{})", left, operation, right),
          fits ? std::optional(static_cast<i64>(exact)) : std::nullopt};
}

TEST(Expressions, RandomOnesAreExactOrRefused) {
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    const auto [text, value] = random_expression(random, 1 + round % 5);
    if (value) {
      ASSERT_EQ(value_of(text), *value) << text;
    } else {
      ASSERT_TRUE(fails_with([&given = text] { value_of(given); }, ErrorKind::invalid_argument,
                             {"overflows"}))
          << text;
    }
  }
}

TEST(Expressions, FuzzedOnesGiveAValueOrAnError) {
  const std::vector<std::string> pieces = {"n",
                                           "TILE",
                                           "MODE",
                                           "RATE",
                                           "0",
                                           "1",
                                           "63",
                                           "9223372036854775807",
                                           "(",
                                           ")",
                                           "-",
                                           "~",
                                           "!",
                                           "**",
                                           "<<",
                                           ">>",
                                           "/",
                                           "%",
                                           "<",
                                           "==",
                                           "?",
                                           ":",
                                           ",",
                                           "min(",
                                           "ceil_div(",
                                           "abs(",
                                           " and ",
                                           "not ",
                                           "'",
                                           "\xFF",
                                           std::string(1, '\0')};
  std::mt19937 random(2);
  int values = 0;
  for (int round = 0; round < 30'000; ++round) {
    std::string text;
    for (auto count = random() % 9; count > 0; --count) text += pieces[random() % pieces.size()];
    try {
      value_of(text);
      ++values;
    } catch (const Error& error) {
      ASSERT_TRUE(std::string_view(error.what()).starts_with("file: key: ")) << text;
    }
  }
  EXPECT_GT(values, 500);
}

}  // namespace
}  // namespace hone::test
