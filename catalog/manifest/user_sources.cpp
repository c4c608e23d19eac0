#include "catalog/manifest/user_sources.hpp"

#include <algorithm>
#include <unordered_set>

#include "catalog/manifest/library.hpp"
#include "catalog/manifest/signature.hpp"
#include "catalog/manifest/source/declarations.hpp"
#include "catalog/manifest/source/leading_headers.hpp"
#include "catalog/manifest/source/macro_guards.hpp"
#include "catalog/manifest/source/spelling.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/text.hpp"
#include "embedded/manifest_files.hpp"

namespace hone::manifest {
namespace {

MacroValues macro_values(const Manifest& manifest, const std::vector<std::string>& step_constants) {
  MacroValues macros;
  for (const Parameter& parameter : manifest.parameters) {
    for (const Value& value : parameter.values) macros[parameter.name].push_back(to_string(value));
  }
  for (const auto& [name, constant] : manifest.constants) {
    macros[name] = {};
    if (constant.names().empty()) macros[name] = {std::to_string(constant({}))};
  }
  for (const std::string& name : step_constants) macros[name] = {};
  return macros;
}

/// The names that some files use, or could make by pasting tokens.
class Mentions {
 public:
  Mentions(Files files, std::string_view entry) {
    add(tokenize(entry).code);
    for (const SourceFile* file : files) {
      add(file->tokens.code);
      for (const Directive& directive : file->tokens.directives) add(directive.arguments);
    }
    if (!words_.contains("##")) return;
    pasting_.emplace().add_digits();
    for (const std::string_view word : words_) pasting_->add(word);
  }

  void add_pieces(const std::vector<std::string>& pieces) {
    for (const std::string& piece : pasting_ ? pieces : std::vector<std::string>())
      pasting_->add(piece);
  }

  bool may_use(std::string_view name) const {
    return words_.contains(name) || (pasting_ && pasting_->can_spell(name));
  }

 private:
  void add(const std::vector<Token>& tokens) {
    for (const Token& token : tokens) words_.insert(token.text);
  }

  std::unordered_set<std::string_view> words_;
  std::optional<Spelling> pasting_;
};

}  // namespace

std::string substitute(std::string_view text, const Config& values) {
  std::string result;
  const char* copied = text.data();
  for (const Token& token : tokenize(text).code) {
    const auto value = values.find(token.text);
    if (value == values.end()) continue;
    result.append(copied, token.text.data()) += to_string(value->second);
    copied = token.text.data() + token.text.size();
  }
  return result.append(copied, text.data() + text.size());
}

UserSources::UserSources(const Manifest& manifest,
                         const std::vector<std::filesystem::path>& include_folders,
                         const std::vector<std::string>& step_constants)
    : manifest_(manifest),
      macros_(macro_values(manifest, step_constants)),
      files_(include_folders, macros_) {}

std::size_t UserSources::add_file(const Entry& source) {
  const std::filesystem::path path = manifest_.folder / source.text();
  if (std::error_code ignored; !is_regular_file(path, ignored)) {
    std::vector<std::string> sources;
    for (const auto& file : std::filesystem::directory_iterator(path.parent_path(), ignored)) {
      if (file.path().extension() == ".cu" && sources.size() < 20)
        sources.push_back(file.path().filename());
    }
    source.refuse(fmt::format("there is no file {}. {}", path.lexically_normal().string(),
                              sources.empty() ? "Paths are relative to the manifest"
                                              : suggest(path.filename().string(), sources)));
  }
  const std::size_t index = files_.add(path);
  if (files_.all()[index].path.filename().string().find_first_of("\"\\\r\n") != std::string::npos)
    source.refuse(
        "a compiler cannot include a file whose name has a quote, a backslash or a line break");
  return index;
}

void UserSources::complete(KernelCall& call, std::size_t source, const Entry& kernel,
                           const std::string& label, bool is_reference) {
  const std::vector<const SourceFile*> files = files_.closure(source);
  if (!Mentions(files, "").may_use(call.stage))
    kernel.refuse(fmt::format("the source has no kernel {}. {}", quote(call.stage),
                              suggest(call.stage, kernel_names_in(files))));
  Mentions mentions(files, call.entry);
  for (const auto& macro : macros_) mentions.add_pieces(macro.second);
  for (const auto& macro : macros_) {
    if (mentions.may_use(macro.first)) call.macros.push_back(macro.first);
  }

  GlobalVariables variables = global_variables_in(files);
  for (const Variable& variable : manifest_.variables) {
    if (variable.symbol.empty()) continue;
    const std::string name = Kernel{.entry = variable.symbol}.symbol();
    if (variables.all.contains(name)) call.filled.push_back(variable);
    variables.valueless.erase(name);
  }
  call.unfilled.assign(variables.valueless.begin(), variables.valueless.end());
  const std::vector<std::span<const Variable>> parameters = call.parameters();
  for (const std::size_t place : bool_parameters_of(call.stage, files)) {
    if (place < parameters.size()) bools_.insert(parameters[place].front().name);
  }
  call.leading_headers = leading_headers(files_, source, macros_);

  refuse_shared_variables(call, kernel, files, is_reference);

  const SourceFile& main = *files.front();
  const std::string start = is_reference ? "#define hone_is_reference\n" : "";
  std::string digest = hone::digest({start, signature_conditions(call)});
  // Steps that call a kernel alike share a file, and so a compile.
  const auto same = std::ranges::find_if(calls_, [&](const SourceTree::File& file) {
    return file.digest == digest && file.includes.front() == main.name;
  });
  call.file = same != calls_.end() ? same->name : fmt::format("hone_call_{}.cu", calls_.size());
  if (same != calls_.end()) return;
  calls_.push_back({call.file,
                    fmt::format("{}#include \"{}\"\n#include <hone_signature.h>\n{}", start,
                                main.path.filename().string(), signature_demands(call, label)),
                    std::move(digest),
                    {main.name, "hone_signature.h"},
                    main.path.parent_path() / call.file});
}

void UserSources::refuse_shared_variables(const KernelCall& call, const Entry& kernel, Files files,
                                          bool is_reference) {
  for (const std::string& name : writable_variables_of(call.stage, files)) {
    const std::string& first =
        first_users_.try_emplace({is_reference, name}, call.stage).first->second;
    const auto fills_it = [&](const Variable& each) {
      return Kernel{.entry = each.symbol}.symbol() == name;
    };
    if (first == call.stage || std::ranges::any_of(call.filled, fills_it)) continue;
    kernel.refuse(fmt::format(
        "{} and {} both use the __device__ variable {}, but each step has a copy of its "
        "own. Pass the data in a scratch array",
        first, call.stage, name));
  }
}

SourceTree::File UserSources::as_tree_file(const SourceFile& file) const {
  SourceTree::File made{file.name,
                        with_macros_guarded(file, macros_),
                        "",
                        {file.outside_headers.begin(), file.outside_headers.end()},
                        file.path};
  std::vector<std::string_view> parts = {made.text};
  for (const auto& [spelt, index] : file.includes) {
    made.includes.push_back(files_.all()[index].name);
    parts.insert(parts.end(), {spelt, files_.all()[index].name});
  }
  made.digest = hone::digest(parts);
  return made;
}

std::vector<SourceTree::File> UserSources::library() const {
  std::set<std::string> headers;
  for (const SourceFile& file : files_.all())
    headers.insert(file.outside_headers.begin(), file.outside_headers.end());
  return library_files(headers);
}

std::shared_ptr<const SourceTree> UserSources::tree() const {
  std::vector<SourceTree::File> all = embedded::manifest_files();
  all.insert(all.end(), calls_.begin(), calls_.end());
  for (SourceTree::File& file : library()) all.push_back(std::move(file));
  for (const SourceFile& file : files_.all()) all.push_back(as_tree_file(file));
  return std::make_shared<const SourceTree>(std::move(all), files_.layout());
}

std::string UserSources::digest() const {
  std::vector<std::string_view> parts;
  for (const SourceFile& file : files_.all()) {
    parts.emplace_back(file.text);
    for (const auto& [spelt, index] : file.includes)
      parts.insert(parts.end(), {spelt, files_.all()[index].name});
  }
  const std::vector<SourceTree::File> included = library();
  for (const SourceTree::File& file : included) parts.insert(parts.end(), {file.name, file.text});
  return hone::digest(parts);
}

}  // namespace hone::manifest
