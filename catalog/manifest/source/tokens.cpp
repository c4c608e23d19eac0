#include "catalog/manifest/source/tokens.hpp"

#include <algorithm>
#include <cctype>
#include <string>

namespace hone::manifest {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_in_name(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

class Tokenizer {
 public:
  explicit Tokenizer(std::string_view source) : rest_(source) {}

  Tokens run() && {
    for (skip_space(); !rest_.empty(); skip_space()) {
      if (rest_.front() == '\n') {
        take(1);
      } else if (rest_.front() == '#') {
        read_directive();
      } else {
        tokens_.code.push_back(next());
      }
    }
    return std::move(tokens_);
  }

 private:
  std::string_view take(std::size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    line_ += static_cast<int>(std::count(taken.begin(), taken.end(), '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::size_t length_through(std::string_view end, std::size_t from) const {
    const std::size_t at = rest_.find(end, from);
    return at == std::string_view::npos ? rest_.size() : at + end.size();
  }

  /// To `stop` or the end of the line, passing over whatever follows a backslash.
  std::size_t length_before(char stop) const {
    std::size_t at = 1;
    while (at < rest_.size() && rest_[at] != stop && rest_[at] != '\n')
      at += rest_[at] == '\\' ? 2 : 1;
    return std::min(at, rest_.size());
  }

  /// Comments too, but no line's end.
  void skip_space() {
    while (!rest_.empty() && rest_.front() != '\n') {
      if (rest_.starts_with("//")) {
        take(length_before('\n'));
      } else if (rest_.starts_with("/*")) {
        take(length_through("*/", 2));
      } else if (rest_.starts_with("\\\n")) {
        take(2);
      } else if (std::isspace(static_cast<unsigned char>(rest_.front())) != 0) {
        take(1);
      } else {
        return;
      }
    }
  }

  std::size_t token_length() const {
    const char first = rest_.front();
    if (first == '"' || first == '\'') {
      const std::size_t length = length_before(first);
      return length + (length < rest_.size() && rest_[length] == first ? 1 : 0);
    }
    if (rest_.starts_with("R\"")) {
      const std::string_view mark = rest_.substr(2, std::min<std::size_t>(rest_.find('(') - 2, 16));
      return length_through(")" + std::string(mark) + '"', 2);
    }
    if (!is_in_name(first)) return rest_.starts_with("##") || rest_.starts_with("==") ? 2 : 1;
    const auto goes_on = [&](char c) {
      return is_in_name(c) || (is_digit(first) && (c == '.' || c == '\''));
    };
    return std::find_if_not(rest_.begin(), rest_.end(), goes_on) - rest_.begin();
  }

  Token next() {
    const int line = line_;
    return {take(token_length()), line, branches_.back()};
  }

  void read_directive() {
    const Token mark = next();
    Directive directive{.first_line = mark.line};
    for (skip_space(); !rest_.empty() && rest_.front() != '\n'; skip_space()) {
      const Token token = next();
      if (directive.name.empty()) {
        directive.name = token.text;
      } else {
        directive.arguments.push_back(token);
      }
    }
    directive.text = {mark.text.data(), rest_.data()};
    directive.last_line = line_;
    const bool is_else = directive.name.starts_with("el");
    if ((is_else || directive.name == "endif") && branches_.size() > 1) branches_.pop_back();
    if (is_else || directive.name.starts_with("if")) branches_.push_back(++branch_count_);
    tokens_.directives.push_back(std::move(directive));
  }

  std::string_view rest_;
  int line_ = 1;
  std::vector<int> branches_ = {0};
  int branch_count_ = 0;
  Tokens tokens_;
};

}  // namespace

bool Token::is_name() const {
  return is_in_name(text.front()) && !is_digit(text.front()) && !text.ends_with('"');
}

Tokens tokenize(std::string_view source) { return Tokenizer(source).run(); }

}  // namespace hone::manifest
