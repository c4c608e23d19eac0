#include "hone/op/expression.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone {

class Expression::Evaluator {
 public:
  Evaluator(const Expression& expression, const Config& shape, const Config& config)
      : expression_(expression), shape_(shape), config_(config) {}

  i64 integer_at(int index) const {
    const Value value = value_at(index);
    if (const auto* whole = std::get_if<i64>(&value)) return *whole;
    refuse(fmt::format("{} is {}not an integer", quote(to_string(value)),
                       std::holds_alternative<std::string>(value) ? "text, and " : ""));
  }

  Value value_at(int index) const {
    const auto& [operation, value, operands, depth] = expression_.nodes_[index];
    if (operation == "value") return value;
    if (operation == "name") return value_of(std::get<std::string>(value));
    if (operation == "compare") return i64{holds(std::get<std::string>(value), operands) ? 1 : 0};
    i64 result = integer_at(operands[0]);
    if (operation == "?") return value_at(operands[result != 0 ? 1 : 2]);
    if (operation == "!") return i64{result == 0 ? 1 : 0};
    if (operation == "&&") return i64{result != 0 && integer_at(operands[1]) != 0 ? 1 : 0};
    if (operation == "||") return i64{result != 0 || integer_at(operands[1]) != 0 ? 1 : 0};
    if (operation == "abs") return result < 0 ? product(result, -1) : result;
    for (std::size_t next = 1; next < operands.size(); ++next)
      result = apply(operation, result, integer_at(operands[next]));
    return result;
  }

  void write_postfix(int index, std::vector<std::pair<std::string, Value>>& out) const {
    const auto& [operation, value, operands, depth] = expression_.nodes_[index];
    if (operation == "?") return write_postfix(operands[integer_at(operands[0]) != 0 ? 1 : 2], out);
    if (operands.size() == 1 || operation == "compare") refuse("it cannot be traced");
    if (operands.empty()) out.emplace_back(operation, value);
    for (std::size_t next = 0; next < operands.size(); ++next) {
      write_postfix(operands[next], out);
      if (next > 0) out.emplace_back(operation, Value());
    }
  }

 private:
  const Value& value_of(const std::string& name) const {
    const auto found = config_.find(name);
    return found != config_.end() ? found->second : shape_.at(name);
  }

  [[noreturn]] void refuse(const std::string& why) const {
    Config used;
    for (const std::string& name : expression_.names_) used[name] = value_of(name);
    reject("{}: in {}: {}{}{}", expression_.where_, quote(expression_.text_), why,
           used.empty() ? "" : " with ", to_string(used));
  }

  bool holds(std::string_view operators, const std::vector<int>& operands) const {
    Value left = value_at(operands[0]);
    for (std::size_t next = 1; next < operands.size(); ++next) {
      Value right = value_at(operands[next]);
      if (!compares(trim(operators.substr(2 * next - 2, 2)), left, right)) return false;
      left = std::move(right);
    }
    return true;
  }

  bool compares(std::string_view operation, const Value& left, const Value& right) const {
    const auto number = [&](const Value& value) -> long double {
      if (const auto* text = std::get_if<std::string>(&value))
        refuse(fmt::format("{} is not a number", quote(*text)));
      return std::holds_alternative<i64>(value) ? static_cast<long double>(std::get<i64>(value))
                                                : std::get<double>(value);
    };
    const bool has_text =
        std::holds_alternative<std::string>(left) || std::holds_alternative<std::string>(right);
    if (operation == "==" || operation == "!=")
      return (has_text ? left == right : number(left) == number(right)) == (operation == "==");
    if (number(left) == number(right)) return operation.ends_with('=');
    return (number(left) < number(right)) == operation.starts_with('<');
  }

  i64 unless(bool overflows, const i64& result) const {
    if (overflows) refuse("it overflows 64 bits");
    return result;
  }

  i64 product(i64 a, i64 b) const {
    i64 result = 0;
    return unless(__builtin_mul_overflow(a, b, &result), result);
  }

  i64 power(i64 base, i64 exponent) const {
    if (exponent < 0) refuse("a power or a shift is negative");
    i64 result = 1;
    for (; exponent > 0; exponent /= 2) {
      if (exponent % 2 == 1) result = product(result, base);
      if (exponent > 1) base = product(base, base);
    }
    return result;
  }

  /// Rounded down, as in Python.
  i64 quotient(i64 a, i64 b) const {
    if (b == 0) refuse("division by zero");
    if (b == -1) return product(a, -1);
    return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
  }

  i64 apply(const std::string& operation, i64 a, i64 b) const {
    i64 result = 0;
    if (operation == "+") return unless(__builtin_add_overflow(a, b, &result), result);
    if (operation == "-") return unless(__builtin_sub_overflow(a, b, &result), result);
    if (operation == "*") return product(a, b);
    if (operation == "**") return power(a, b);
    if (operation == "<<") return product(a, power(2, b));
    if (operation == ">>") return quotient(a, power(2, b));
    if (operation == "&") return a & b;
    if (operation == "|") return a | b;
    if (operation == "^") return a ^ b;
    if (operation == "min") return std::min(a, b);
    if (operation == "max") return std::max(a, b);
    const i64 down = quotient(a, b);
    const i64 rest = apply("-", a, product(down, b));
    if (operation == "%") return rest;
    if (operation == "/" || operation == "//") return down;
    const i64 up = down + (rest != 0 ? 1 : 0);
    return operation == "ceil_div" ? up : product(up, b);
  }

  const Expression& expression_;
  const Config& shape_;
  const Config& config_;
};

i64 Expression::operator()(const Config& shape, const Config& config) const {
  return Evaluator(*this, shape, config).integer_at(static_cast<int>(nodes_.size()) - 1);
}

Value Expression::value(const Config& shape, const Config& config) const {
  return Evaluator(*this, shape, config).value_at(static_cast<int>(nodes_.size()) - 1);
}

std::vector<std::pair<std::string, Value>> Expression::postfix(const Config& shape) const {
  std::vector<std::pair<std::string, Value>> out;
  Evaluator(*this, shape, shape).write_postfix(static_cast<int>(nodes_.size()) - 1, out);
  return out;
}

}  // namespace hone
