#pragma once

#include <set>
#include <string>
#include <vector>

#include "hone/config.hpp"
#include "hone/op/integers.hpp"

namespace hone {

/// An expression over 64-bit integers. docs/manifest.md gives its grammar.
class Expression {
 public:
  static constexpr std::size_t kMostCharacters = 4096;
  static constexpr int kMostDepth = 64;

  /// Every error starts with `where`. It may use only the names in `known`.
  Expression(std::string text, const std::vector<std::string>& known, std::string where);

  /// Each name has its value in one of the two. Throws on overflow or a division by zero.
  i64 operator()(const Config& shape, const Config& config = {}) const;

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
