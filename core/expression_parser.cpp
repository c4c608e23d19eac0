#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "hone/op/expression.hpp"

namespace hone {

class Expression::Parser {
 public:
  /// With no `known`, any name will do.
  Parser(Expression& expression, const std::vector<std::string>* known)
      : expression_(expression), known_(known), rest_(expression.text_) {}

  void parse() {
    if (rest_.size() > kMostCharacters)
      refuse(fmt::format("it has over {} characters", kMostCharacters));
    advance();
    conditional();
    if (!token_.empty())
      refuse(fmt::format("{} is not expected there{}", quote(token_),
                         token_ == "=" ? ". Did you mean '=='?" : ""));
  }

 private:
  // Loosest first. As in Python, comparisons chain and bind more loosely than the bit operators.
  enum Level {
    kOr,
    kAnd,
    kNot,
    kCompare,
    kBitOr,
    kBitXor,
    kBitAnd,
    kShift,
    kSum,
    kProduct,
    kUnary
  };

  static std::optional<Level> level_of(std::string_view token) {
    constexpr std::array<std::pair<std::string_view, Level>, 19> kLevels = {{{"||", kOr},
                                                                             {"&&", kAnd},
                                                                             {"==", kCompare},
                                                                             {"!=", kCompare},
                                                                             {"<", kCompare},
                                                                             {"<=", kCompare},
                                                                             {">", kCompare},
                                                                             {">=", kCompare},
                                                                             {"|", kBitOr},
                                                                             {"^", kBitXor},
                                                                             {"&", kBitAnd},
                                                                             {"<<", kShift},
                                                                             {">>", kShift},
                                                                             {"+", kSum},
                                                                             {"-", kSum},
                                                                             {"*", kProduct},
                                                                             {"/", kProduct},
                                                                             {"//", kProduct},
                                                                             {"%", kProduct}}};
    for (const auto& [symbol, level] : kLevels) {
      if (token == symbol) return level;
    }
    return std::nullopt;
  }

  [[noreturn]] void refuse(const std::string& why) const {
    reject("{}: in {}: {}", expression_.where_, quote(expression_.text_), why);
  }

  static bool is_word(char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '.';
  }

  void advance() {
    rest_ = trim(rest_);
    std::size_t length = std::find_if_not(rest_.begin(), rest_.end(), is_word) - rest_.begin();
    if (rest_.starts_with('\'') || rest_.starts_with('"')) {
      length = rest_.find(rest_.front(), 1) + 1;
      if (length == 0) refuse("a quote is not closed");
    } else if (length == 0 && !rest_.empty()) {
      length = level_of(rest_.substr(0, 2)) || rest_.starts_with("**")
                   ? std::min<std::size_t>(2, rest_.size())
                   : 1;
    }
    token_ = rest_.substr(0, length);
    rest_.remove_prefix(length);
    if (token_ == "and") token_ = "&&";
    if (token_ == "or") token_ = "||";
  }

  bool accept(std::string_view token) {
    if (token_ != token) return false;
    advance();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse(fmt::format("'{}' is missing", token));
  }

  int add(Node node) {
    for (const int operand : node.operands)
      node.depth = std::max(node.depth, expression_.nodes_[operand].depth + 1);
    if (node.depth > 4 * kMostDepth)
      refuse(fmt::format("it has over {} operations in a row", 4 * kMostDepth));
    expression_.nodes_.push_back(std::move(node));
    return static_cast<int>(expression_.nodes_.size()) - 1;
  }

  // Operands are parsed before a Node is begun. If one threw half way through an aggregate's
  // initialiser, GCC 12 would destroy its members after their lifetime.
  int apply(std::string_view operation, std::initializer_list<int> operands) {
    return add({std::string(operation), {}, operands});
  }

  int constant(Value value) { return add({"value", std::move(value)}); }

  template <class Parse>
  int nested(Parse parse) {
    if (++depth_ > kMostDepth) refuse(fmt::format("it is nested more than {} deep", kMostDepth));
    const int node = parse();
    --depth_;
    return node;
  }

  int conditional() {
    return nested([&] {
      const int condition = binary(kOr);
      if (!accept("?")) return condition;
      const int chosen = conditional();
      expect(":");
      return apply("?", {condition, chosen, conditional()});
    });
  }

  int binary(int level) {
    if (level == kUnary) return unary();
    if (level == kNot && accept("not")) return apply("!", {nested([&] { return binary(kNot); })});
    const int first = binary(level + 1);
    if (level == kCompare) return comparisons(first);
    int left = first;
    while (level_of(token_) == level) {
      const std::string operation(token_);
      advance();
      left = apply(operation, {left, binary(level + 1)});
    }
    return left;
  }

  /// One node, whose value lists the operators, so that each operand is worked out once.
  int comparisons(int first) {
    Node chain{"compare", "", {first}};
    while (level_of(token_) == kCompare) {
      std::get<std::string>(chain.value) += fmt::format("{:2}", token_);
      advance();
      chain.operands.push_back(binary(kCompare + 1));
    }
    return chain.operands.size() == 1 ? first : add(std::move(chain));
  }

  int unary() {
    const auto operand = [&] { return nested([&] { return unary(); }); };
    if (accept("-")) return apply("-", {constant(0), operand()});
    if (accept("~")) return apply("^", {constant(-1), operand()});
    if (accept("!")) return apply("!", {operand()});
    if (accept("+")) return operand();
    const int base = primary();
    return accept("**") ? apply("**", {base, operand()}) : base;
  }

  int primary() {
    const std::string token(token_);
    if (token.empty()) refuse("it ends where a number or a name should be");
    advance();
    if (token == "(") {
      const int inner = conditional();
      expect(")");
      return inner;
    }
    if (token.front() == '\'' || token.front() == '"')
      return constant(token.substr(1, token.size() - 2));
    if (!is_identifier(token)) return constant(number(token));
    if (accept("(")) return call(token);
    if (known_ != nullptr && std::ranges::count(*known_, token) == 0) {
      if (equal_ignoring_case(token, "true")) return constant(1);
      if (equal_ignoring_case(token, "false")) return constant(0);
      refuse(fmt::format("unknown name {}. {}", quote(token), suggest(token, *known_)));
    }
    expression_.names_.insert(token);
    return add({"name", token});
  }

  i64 number(std::string_view token) const {
    const bool is_hex = token.starts_with("0x");
    i64 value = 0;
    const auto [end, error] = std::from_chars(token.data() + (is_hex ? 2 : 0),
                                              token.data() + token.size(), value, is_hex ? 16 : 10);
    if (error == std::errc::result_out_of_range)
      refuse(fmt::format("{} overflows 64 bits", quote(token)));
    if (error != std::errc() || end != token.data() + token.size())
      refuse(fmt::format("{} is neither an integer nor a name", quote(token)));
    return value;
  }

  int call(const std::string& function) {
    const std::vector<std::string> functions = {"ceil_div", "round_up", "min", "max", "abs"};
    if (std::find(functions.begin(), functions.end(), function) == functions.end())
      refuse(fmt::format("unknown function {}. {}", quote(function), suggest(function, functions)));
    Node node{function};
    do node.operands.push_back(conditional());
    while (accept(","));
    expect(")");
    const std::size_t wanted = function == "abs" ? 1 : 2;
    const bool takes_more = function == "min" || function == "max";
    if (node.operands.size() < wanted || (node.operands.size() > wanted && !takes_more)) {
      refuse(fmt::format("{} takes {} argument{}", function, wanted, wanted > 1 ? "s" : ""));
    }
    return add(std::move(node));
  }

  Expression& expression_;
  const std::vector<std::string>* known_;
  std::string_view rest_;
  std::string_view token_;
  int depth_ = 0;
};

Expression::Expression(std::string text, const std::vector<std::string>& known, std::string where)
    : text_(std::move(text)), where_(std::move(where)) {
  Parser(*this, &known).parse();
}

Expression::Expression(const char* text) : text_(text), where_("an op's declaration") {
  Parser(*this, nullptr).parse();
}

Expression::Expression(int number) : text_(std::to_string(number)), nodes_{{"value", number}} {}

}  // namespace hone
