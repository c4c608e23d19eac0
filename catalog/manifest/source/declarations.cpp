#include "catalog/manifest/source/declarations.hpp"

#include <algorithm>
#include <optional>

namespace hone::manifest {
namespace {

/// 1 if the token is one of `openers`, and -1 if it is one of `closers`.
int nesting(const Token& token, std::string_view openers, std::string_view closers) {
  if (token.text.size() != 1) return 0;
  return static_cast<int>(openers.find(token.text) != std::string_view::npos) -
         static_cast<int>(closers.find(token.text) != std::string_view::npos);
}

bool is_one_of(const Token& token, std::string_view marks) { return nesting(token, marks, "") > 0; }

/// Reads from the < after `template`, and returns the place after its >.
std::optional<std::size_t> read_head(std::span<const Token> code, std::size_t at,
                                     std::vector<std::string_view>& parameters) {
  int angles = 0;
  int parentheses = 0;
  bool is_default = false;
  for (; at + 1 < code.size() && code[at] != ";"; ++at) {
    parentheses += nesting(code[at], "({", ")}");
    if (parentheses > 0) continue;
    angles += nesting(code[at], "<", ">");
    if (angles == 0) return at + 1;
    if (angles > 1) continue;
    if (is_one_of(code[at], "=,")) is_default = code[at] == "=";
    if (!is_default && code[at].is_name() && !is_one_of(code[at - 1], "<,") &&
        is_one_of(code[at + 1], ",>="))
      parameters.push_back(code[at].text);
  }
  return std::nullopt;
}

std::optional<std::size_t> end_of_declaration(std::span<const Token> code, std::size_t at) {
  for (int depth = 0; at < code.size() && depth >= 0; ++at) {
    depth += nesting(code[at], "({", ")}");
    // Braces may also hold an initialiser, or a class before its semicolon.
    const bool goes_on = at + 1 < code.size() && is_one_of(code[at + 1], ",{;");
    if (depth == 0 && (code[at] == ";" || (code[at] == "}" && !goes_on))) return at;
  }
  return std::nullopt;
}

/// `keyword`, and the macros that stand for it.
std::set<std::string_view> spellings_of(std::string_view keyword, Files files) {
  std::set<std::string_view> spellings = {keyword};
  for (const SourceFile* file : files) {
    for (const Directive& directive : file->tokens.directives) {
      const std::vector<Token>& words = directive.arguments;
      if (directive.name == "define" &&
          std::find(words.begin(), words.end(), keyword) != words.end())
        spellings.insert(words.front().text);
    }
  }
  return spellings;
}

/// Whether the initialiser at `at` is {} or {0}, which is written only to reserve the space.
bool is_placeholder(std::span<const Token> code, std::size_t at) {
  at += code[at] == "=" ? 1 : 0;
  if (code[at] != "{") return false;
  const auto is_zero = [](const Token& token) {
    return token == "{" || (token.text.starts_with('0') &&
                            token.text.find_first_not_of("0.fFuU") == std::string_view::npos);
  };
  const auto rest =
      std::find_if_not(code.begin() + static_cast<std::ptrdiff_t>(at), code.end(), is_zero);
  return rest != code.end() && *rest == "}";
}

/// Calls found(name, has_value) for each variable of the declaration that goes on at `at`.
template <class Found>
void for_each_declarator(std::span<const Token> code, std::size_t at, Found found) {
  std::string_view name;
  bool is_in_value = false;
  bool has_value = false;
  for (int depth = 0; at + 1 < code.size() && depth >= 0; ++at) {
    if (depth == 0 && code[at] == "{" && name.empty()) return;  // It is a function.
    if (depth == 0 && is_one_of(code[at], ",;")) {
      if (!name.empty()) found(name, has_value);
      if (code[at] == ";") return;
      name = {};
      is_in_value = has_value = false;
    }
    if (depth == 0 && !is_in_value && is_one_of(code[at], "={")) {
      is_in_value = true;
      has_value = !is_placeholder(code, at);
    }
    if (depth == 0 && !is_in_value && code[at].is_name() && code[at - 1] != ")" &&
        is_one_of(code[at + 1], "[;,={"))
      name = code[at].text;
    depth += is_in_value ? nesting(code[at], "([{", ")]}") : nesting(code[at], "([<", ")]>");
  }
}

/// Whether const stands just before the keyword at `at`, or between that and the name.
bool has_const(std::span<const Token> code, std::size_t at, std::string_view name) {
  for (at -= std::min<std::size_t>(at, 1); code[at].text.data() != name.data(); ++at) {
    if (code[at] == "const" || code[at] == "constexpr") return true;
  }
  return false;
}

}  // namespace

std::vector<TemplateScope> templates_in(std::span<const Token> code) {
  std::vector<TemplateScope> scopes;
  for (std::size_t at = 0; at + 1 < code.size(); ++at) {
    if (code[at] != "template" || code[at + 1] != "<") continue;
    TemplateScope scope{at};
    const std::optional<std::size_t> body = read_head(code, at + 1, scope.parameters);
    const std::optional<std::size_t> last = body ? end_of_declaration(code, *body) : std::nullopt;
    if (!last) continue;
    scope.last = *last;
    scopes.push_back(std::move(scope));
    at = *body - 1;
  }
  return scopes;
}

GlobalVariables global_variables_in(Files files) {
  const std::set<std::string_view> constant = spellings_of("__constant__", files);
  const std::set<std::string_view> device = spellings_of("__device__", files);
  GlobalVariables variables;
  std::set<std::string> with_values;
  for (const SourceFile* file : files) {
    const std::vector<Token>& code = file->tokens.code;
    for (std::size_t at = 0; at < code.size(); ++at) {
      const bool is_constant = constant.contains(code[at].text);
      if (!is_constant && !device.contains(code[at].text)) continue;
      for_each_declarator(code, at + 1, [&](std::string_view name, bool has_value) {
        variables.all.emplace(name);
        if (!is_constant && !has_const(code, at, name)) variables.writable.emplace(name);
        if (is_constant) (has_value ? with_values : variables.valueless).emplace(name);
      });
    }
  }
  // An extern declaration has no value, though its definition may.
  for (const std::string& name : with_values) variables.valueless.erase(name);
  return variables;
}

std::vector<std::string> kernel_names_in(Files files) {
  std::vector<std::string> names;
  for (const SourceFile* file : files) {
    const std::vector<Token>& code = file->tokens.code;
    bool is_in_head = false;
    for (std::size_t at = 0; at + 1 < code.size(); ++at) {
      is_in_head |= code[at] == "__global__";
      if (!is_in_head || code[at + 1] != "(" || code[at].text.starts_with("__")) continue;
      names.emplace_back(code[at].text);
      is_in_head = false;
    }
  }
  return names;
}

std::set<std::string> writable_variables_of(std::string_view kernel, Files files) {
  const std::set<std::string> writable = global_variables_in(files).writable;
  std::set<std::string> used;
  for (const SourceFile* file : writable.empty() ? Files() : files) {
    const std::vector<Token>& code = file->tokens.code;
    for (std::size_t start = 0; start + 1 < code.size(); ++start) {
      if (code[start] != kernel || code[start + 1] != "(") continue;
      for (std::size_t at = end_of_declaration(code, start).value_or(start); at > start; --at) {
        if (writable.contains(std::string(code[at].text))) used.emplace(code[at].text);
      }
    }
  }
  return used;
}

std::set<std::size_t> bool_parameters_of(std::string_view kernel, Files files) {
  std::set<std::size_t> places;
  for (const SourceFile* file : files) {
    const std::vector<Token>& code = file->tokens.code;
    for (std::size_t start = 0; start + 1 < code.size(); ++start) {
      if (code[start] != kernel || code[start + 1] != "(") continue;
      std::size_t place = 0;
      int depth = 1;
      for (std::size_t at = start + 2; at < code.size() && depth > 0; ++at) {
        depth += nesting(code[at], "(<", ")>");
        if (depth == 1 && code[at] == ",") ++place;
        if (depth == 1 && code[at] == "bool") places.insert(place);
      }
    }
  }
  return places;
}

}  // namespace hone::manifest
