#include "catalog/manifest/source/leading_headers.hpp"

#include <algorithm>

namespace hone::manifest {
namespace {

bool is_pragma_once(const Directive& directive) {
  return directive.name == "pragma" && directive.arguments.size() == 1 &&
         directive.arguments[0] == "once";
}

bool mentions(const SourceFile& file, const MacroValues& macros) {
  const auto is_macro = [&](const Token& token) { return macros.contains(token.text); };
  return std::ranges::any_of(file.tokens.code, is_macro) ||
         std::ranges::any_of(file.tokens.directives, [&](const Directive& directive) {
           return std::ranges::any_of(directive.arguments, is_macro);
         });
}

/// The source includes it again after the precompiled copy.
bool is_guarded(const SourceFile& file) {
  const std::vector<Directive>& all = file.tokens.directives;
  return !all.empty() && (is_pragma_once(all.front()) ||
                          (all.front().name == "ifndef" && all.back().name == "endif"));
}

/// What stands between its < and >, if that is how it names a file.
std::string bracketed(const Directive& include) {
  const std::vector<Token>& words = include.arguments;
  if (words.size() < 3 || words.front() != "<" || words.back() != ">") return {};
  return {words[1].text.data(), words.back().text.data()};
}

/// An `#ifndef` that gives a parameter a value for builds without hone.
bool is_harmless_guard(std::span<const Directive> rest, const MacroValues& macros) {
  return rest.size() > 2 && rest[0].name == "ifndef" && rest[0].arguments.size() == 1 &&
         rest[1].name == "define" && !rest[1].arguments.empty() &&
         rest[1].arguments[0] == rest[0].arguments[0].text &&
         macros.contains(rest[0].arguments[0].text) && rest[2].name == "endif";
}

}  // namespace

std::vector<std::string> leading_headers(const SourceFiles& files, std::size_t index,
                                         const MacroValues& macros) {
  const SourceFile& main = files.all()[index];
  std::vector<std::string> headers;
  for (std::span<const Directive> rest = main.tokens.directives; !rest.empty();) {
    const Directive& next = rest.front();
    if (!main.tokens.code.empty() && main.tokens.code.front().line < next.first_line) break;
    if (is_harmless_guard(rest, macros)) {
      rest = rest.subspan(3);
      continue;
    }
    rest = rest.subspan(1);
    if (is_pragma_once(next)) continue;
    const std::string header = next.name == "include" ? bracketed(next) : "";
    const auto is_tuned = [&](const SourceFile* file) { return mentions(*file, macros); };
    const auto is_unfit = [&](const auto& include) {
      return include.first == header &&
             (!is_guarded(files.all()[include.second]) ||
              std::ranges::any_of(files.closure(include.second), is_tuned));
    };
    if (header.empty() || std::ranges::any_of(main.includes, is_unfit)) break;
    headers.push_back(header);
  }
  return headers;
}

}  // namespace hone::manifest
