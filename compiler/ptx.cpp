#include "compiler/ptx.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <set>

#include "core/text.hpp"

namespace hone {
namespace {

using PtxWords = std::vector<std::string_view>;

PtxWords ptx_words(std::string_view line) {
  constexpr std::string_view kBreaks = " \t,;()[]{}+=";
  PtxWords words;
  line = line.substr(0, line.find("//"));
  for (std::size_t at = 0; (at = line.find_first_not_of(kBreaks, at)) != std::string_view::npos;)
    at += words.emplace_back(line.substr(at, line.find_first_of(kBreaks, at) - at)).size();
  return words;
}

/// What a line at the top level declares: its first word that is no directive, number or result.
std::string_view declared_name(const PtxWords& words) {
  const auto name = std::find_if(words.begin(), words.end(), [](std::string_view word) {
    return word.find_first_of(".0123456789") != 0 && !word.starts_with("func_retval");
  });
  return name == words.end() ? "" : *name;
}

}  // namespace

int launch_bound_in(std::string_view ptx, std::string_view entry) {
  const std::size_t start = ptx.find(fmt::format(".entry {}(", entry));
  if (start == std::string_view::npos) return 0;
  const std::string head(ptx.substr(start, ptx.find('{', start) - start));
  const std::size_t bound = std::min(head.find(".maxntid"), head.find(".reqntid"));
  if (bound == std::string::npos) return 0;
  int x = 0;
  int y = 1;
  int z = 1;
  return std::sscanf(&head[bound], "%*s %5d, %5d, %5d", &x, &y, &z) > 0 ? x * y * z : 0;
}

std::vector<std::string> constants_read_in(std::string_view ptx, std::string_view entry) {
  std::set<std::string_view> constants;
  std::map<std::string_view, std::set<std::string_view>> mentions;
  std::string_view function;
  for (const std::string_view line : split(ptx, '\n')) {
    const PtxWords words = ptx_words(line);
    const auto declares = [&](std::string_view kind) {
      return line.starts_with('.') && std::find(words.begin(), words.end(), kind) != words.end();
    };
    if (declares(".entry") || declares(".func")) {
      function = declared_name(words);
    } else if (declares(".const")) {
      constants.insert(declared_name(words));
    } else {
      mentions[function].insert(words.begin(), words.end());
    }
  }
  std::vector<std::string> read;
  for (PtxWords reached = {entry}; !reached.empty();) {
    const std::string_view name = reached.back();
    reached.pop_back();
    if (constants.erase(name) > 0) read.emplace_back(name);
    if (const auto body = mentions.extract(name))
      reached.insert(reached.end(), body.mapped().begin(), body.mapped().end());
  }
  return read;
}

}  // namespace hone
