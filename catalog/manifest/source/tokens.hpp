// C++ source as preprocessing tokens. Nothing is expanded, and every branch of an #if is kept.
#pragma once

#include <string_view>
#include <vector>

namespace hone::manifest {

struct Token {
  std::string_view text;  ///< A part of the source, so it also tells its place there.
  int line;
  int branch;  ///< The same for all tokens in one branch of an #if.

  bool is_name() const;
  bool operator==(std::string_view other) const { return text == other; }
};

struct Directive {
  std::string_view name;  ///< Such as "include".
  std::vector<Token> arguments;
  std::string_view text;  ///< From the # to the end of its last line.
  int first_line;
  int last_line;
};

struct Tokens {
  std::vector<Token> code;
  std::vector<Directive> directives;
};

Tokens tokenize(std::string_view source);

}  // namespace hone::manifest
