#include "catalog/manifest/source/macro_guards.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "catalog/manifest/source/declarations.hpp"

namespace hone::manifest {
namespace {

// Kernel::stub() gives each macro a second name, hone_value_NAME. NVRTC has no push_macro.
std::string hide(std::string_view name) {
  return fmt::format("#ifdef hone_value_{0}\n#undef {0}\n#endif\n", name);
}

std::string restore(std::string_view name) {
  return fmt::format(
      "#if defined(hone_value_{0}) && !defined({0})\n#define {0} hone_value_{0}\n#endif\n", name);
}

// See hone_math.h.
constexpr const char* kRestoreMathConstants =
    "#ifdef HONE_INFINITY\n#undef INFINITY\n#undef NAN\n#define INFINITY HONE_INFINITY\n#define "
    "NAN HONE_NAN\n#endif\n";

class Guards {
 public:
  Guards(const SourceFile& file, const MacroValues& macros) : file_(file), macros_(macros) {}

  std::string apply() && {
    guard_code();
    for (const Directive& directive : file_.tokens.directives) guard(directive);
    // The compiler counts the new lines of a branch that it skips, but not their #line.
    for (const Directive& directive : file_.tokens.directives) {
      if (!insertions_.empty() && (directive.name.starts_with("el") || directive.name == "endif"))
        insert(end_of(directive.text), directive.last_line, "");
    }
    std::string text;
    const char* copied = file_.text.data();
    for (const auto& [place, lines] : insertions_) {
      text.append(copied, place) += lines;
      copied = place;
    }
    return with_absolute_includes_moved(text.append(copied, end_of(file_.text)));
  }

 private:
  static const char* end_of(std::string_view text) { return text.data() + text.size(); }

  void insert(const char* place, int line, const std::string& lines) {
    insertions_.emplace(place, fmt::format("\n{}#line {}\n", lines, line));
  }

  /// A reference is not tuned, so it may have values of its own.
  void refuse(std::string_view name, const char* place, int line, std::string_view why) {
    insert(place, line,
           fmt::format("#if defined(hone_value_{}) && !defined(hone_is_reference)\n#error "
                       "\"failed: hone: {}, line {}: {} (end)\"\n#endif\n",
                       name, file_.name, line, why));
  }

  void refuse_redefinition(std::string_view name, const char* place, int line) {
    refuse(name, place, line,
           fmt::format(
               "the source redefines {0}, which the manifest sets, so the manifest's value would "
               "not be used. Put #ifndef {0} and #endif around it, or rename one of the two",
               name));
  }

  bool is_hidden(std::string_view name, const char* place) const {
    return std::any_of(hidden_.begin(), hidden_.end(), [&](const auto& each) {
      return each.first == name && each.second.data() <= place && place < end_of(each.second);
    });
  }

  void guard_code() {
    const std::vector<Token>& code = file_.tokens.code;
    for (const TemplateScope& scope : templates_in(code)) {
      const Token& first = code[scope.first];
      const Token& last = code[scope.last];
      for (const std::string_view name : scope.parameters) {
        if (!macros_.contains(name) || first.branch != last.branch) continue;
        insert(first.text.data(), first.line, hide(name));
        insert(end_of(last.text), last.line, restore(name));
        hidden_.emplace_back(name, std::string_view(first.text.data(), end_of(last.text)));
      }
    }
    for (std::size_t at = 1; at + 1 < code.size(); ++at) {
      const Token& token = code[at];
      if (code[at + 1] == "=" && code[at - 1].is_name() && macros_.contains(token.text) &&
          !is_hidden(token.text, token.text.data()))
        refuse_redefinition(token.text, token.text.data(), token.line);
    }
  }

  void guard(const Directive& directive) {
    const std::vector<Token>& words = directive.arguments;
    const char* start = directive.text.data();
    if (words.empty()) return;
    if (const auto macro = macros_.find(words[0].text);
        directive.name == "define" && macro != macros_.end()) {
      const bool agrees =
          words.size() == 2 && macro->second == std::vector{std::string(words[1].text)};
      if (!agrees) refuse_redefinition(macro->first, start, directive.first_line);
    }
    for (const Token& word : words) {
      if (directive.name.find("if") == std::string_view::npos || !is_hidden(word.text, start))
        continue;
      refuse(word.text, start, directive.first_line,
             fmt::format("{} is a template parameter here, which #if cannot see. Use if constexpr",
                         word.text));
    }
    if (directive.name != "include" || !is_outside_header(directive)) return;
    std::string before;
    std::string after = kRestoreMathConstants;
    for (const auto& macro : macros_) {
      if (is_hidden(macro.first, start)) continue;
      before += hide(macro.first);
      after += restore(macro.first);
    }
    insert(start, directive.first_line, before);
    insert(end_of(directive.text), directive.last_line, after);
  }

  bool is_outside_header(const Directive& directive) const {
    const std::string_view operand(directive.arguments.front().text.data(), end_of(directive.text));
    return operand.find_first_of("\"<") == 0 &&
           file_.outside_headers.contains(
               std::string(operand.substr(1, operand.find_first_of("\">", 1) - 1)));
  }

  /// An absolute path would lead the compiler to the file as it is then, and not to its copy.
  std::string with_absolute_includes_moved(std::string text) const {
    for (const Directive& directive : file_.tokens.directives) {
      for (const Token& word : directive.arguments) {
        const bool is_path = word.text.starts_with("\"/") && word.text.size() > 3;
        const std::string path(is_path ? word.text.substr(1, word.text.size() - 2) : "");
        if (std::error_code ignored; !is_path || !std::filesystem::is_regular_file(path, ignored))
          continue;
        if (const std::size_t at = text.find(word.text); at != std::string::npos)
          text.erase(at + 1, 1);
      }
    }
    return text;
  }

  const SourceFile& file_;
  const MacroValues& macros_;
  std::multimap<const char*, std::string> insertions_;
  std::vector<std::pair<std::string_view, std::string_view>> hidden_;  ///< A name, and where.
};

}  // namespace

std::string with_macros_guarded(const SourceFile& file, const MacroValues& macros) {
  return Guards(file, macros).apply();
}

}  // namespace hone::manifest
