#pragma once

#include <set>
#include <string>
#include <vector>

#include "hone/config.hpp"
#include "hone/op/integers.hpp"

#pragma GCC visibility push(default)
namespace hone {

/// An expression over 64-bit integers. docs/manifest.md gives its grammar.
class Expression {
 public:
  static constexpr std::size_t kMostCharacters = 4096;
  static constexpr int kMostDepth = 64;

  /// Every error starts with `where`. It may use only the names in `known`.
  Expression(std::string text, const std::vector<std::string>& known, std::string where);
  /// For an op's own declarations, whose names Op::declare() checks.
  Expression(const char* text);
  Expression(int number);

  /// Each name has its value in one of the two. Throws on overflow or a division by zero.
  i64 operator()(const Config& shape, const Config& config = {}) const;
  /// The same for one that may come to text, such as the name of a type.
  Value value(const Config& shape, const Config& config = {}) const;

  /// In postfix order: "name" or "value" with that, and operations on the two results before. Of a
  /// conditional there is just the branch that `shape` takes.
  std::vector<std::pair<std::string, Value>> postfix(const Config& shape) const;

  const std::string& text() const { return text_; }
  const std::string& where() const { return where_; }
  const std::set<std::string>& names() const { return names_; }

  /// The name that it consists of, or else an empty string.
  std::string sole_name() const {
    return nodes_.size() == 1 && !names_.empty() ? *names_.begin() : "";
  }

 private:
  class Parser;
  class Evaluator;

  struct Node {
    std::string operation;  ///< An operator or a function; or "name" or "value".
    Value value = {};
    std::vector<int> operands = {};
    int depth = 1;
  };

  std::string text_;
  std::string where_;
  std::set<std::string> names_;
  std::vector<Node> nodes_;  ///< Operands come before their operations, so the root is last.
};

}  // namespace hone
#pragma GCC visibility pop
