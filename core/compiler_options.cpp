#include "core/compiler_options.hpp"

#include <algorithm>
#include <cctype>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone {
namespace {

enum class Takes { nothing, boolean, number, macro, ptxas_option, covered };

struct KnownOption {
  std::string_view name;
  std::string_view short_name;
  Takes takes;
};

constexpr KnownOption kOptions[] = {{"use_fast_math", "", Takes::nothing},
                                    {"extra-device-vectorization", "", Takes::nothing},
                                    {"restrict", "", Takes::nothing},
                                    {"generate-line-info", "lineinfo", Takes::nothing},
                                    {"device-debug", "G", Takes::nothing},
                                    {"disable-warnings", "w", Takes::nothing},
                                    {"fmad", "", Takes::boolean},
                                    {"ftz", "", Takes::boolean},
                                    {"prec-div", "", Takes::boolean},
                                    {"prec-sqrt", "", Takes::boolean},
                                    {"maxrregcount", "", Takes::number},
                                    {"diag-suppress", "", Takes::number},
                                    {"define-macro", "D", Takes::macro},
                                    {"undefine-macro", "U", Takes::macro},
                                    {"ptxas-options", "Xptxas", Takes::ptxas_option},
                                    {"std", "", Takes::covered},
                                    {"optimize", "O", Takes::covered},
                                    {"expt-relaxed-constexpr", "", Takes::covered},
                                    {"extended-lambda", "expt-extended-lambda", Takes::covered}};

constexpr std::string_view kPtxasOptions[] = {"-O",
                                              "--opt-level=",
                                              "-dlcm=",
                                              "--def-load-cache=",
                                              "-dscm=",
                                              "--def-store-cache=",
                                              "--register-usage-level=",
                                              "--allow-expensive-optimizations=",
                                              "-v"};

bool is_word(std::string_view text, std::string_view also = "") {
  return !text.empty() && std::ranges::all_of(text, [&](unsigned char c) {
    return std::isalnum(c) != 0 || also.find(static_cast<char>(c)) != std::string_view::npos;
  });
}

/// What is wrong with the value, or nothing.
std::string fault_of(Takes takes, std::string_view value) {
  const auto unless = [](bool holds, std::string fault) { return holds ? "" : std::move(fault); };
  switch (takes) {
    case Takes::nothing: return unless(value.empty(), "takes no value");
    case Takes::boolean: return unless(value == "true" || value == "false", "takes true or false");
    case Takes::number:
      return unless(is_word(value) && value.find_first_not_of("0123456789") == std::string::npos,
                    "takes a number, after =");
    case Takes::macro:
      return unless(is_word(value, "_=.+-") && is_identifier(value.substr(0, value.find('='))),
                    "takes a name, with at most a number or another name as its value");
    case Takes::ptxas_option:
      return unless(is_word(value, "-=") && std::ranges::any_of(kPtxasOptions,
                                                                [&](std::string_view start) {
                                                                  return value.starts_with(start);
                                                                }),
                    fmt::format("takes one of {}, after =", fmt::join(kPtxasOptions, " ")));
    case Takes::covered: return unless(value != "c++23", "is beyond C++20, which hone compiles as");
  }
  return "";
}

}  // namespace

std::string checked_compiler_option(std::string_view option) {
  std::string_view rest = trim(option);
  if (rest.empty()) return "";
  // These three are followed by their values at once.
  const bool is_joined = rest.starts_with("-D") || rest.starts_with("-U") || rest.starts_with("-O");
  rest.remove_prefix(std::min(rest.find_first_not_of('-'), rest.size()));
  const std::string_view name = rest.substr(0, is_joined ? 1 : rest.find_first_of("= "));
  std::string_view value = trim(rest.substr(name.size()));
  if (value.starts_with('=')) value.remove_prefix(1);

  const auto* known = std::ranges::find_if(kOptions, [&](const KnownOption& each) {
    return !name.empty() && (each.name == name || each.short_name == name);
  });
  if (known == std::end(kOptions)) {
    if (name.starts_with('I') || name.starts_with("include"))
      reject("{} names a path. List folders under \"includes\"", quote(option));
    if (name == "arch" || name == "gencode" || name == "gpu-architecture")
      reject("{} names an architecture, and hone compiles for the GPU in use. Remove it",
             quote(option));
    std::vector<std::string> names;
    for (const KnownOption& each : kOptions) names.push_back(fmt::format("--{}", each.name));
    reject("hone does not pass on the option {}. {}", quote(option),
           suggest(fmt::format("--{}", name), names));
  }
  if (known->takes == Takes::boolean && (value == "0" || value == "1"))
    value = value == "1" ? "true" : "false";
  if (const std::string fault = fault_of(known->takes, value); !fault.empty())
    reject("in {}, --{} {}", quote(option), known->name, fault);
  if (known->takes == Takes::covered) return "";
  if (known->takes == Takes::macro) return fmt::format("-{}{}", known->short_name, value);
  return fmt::format("--{}{}{}", known->name, value.empty() ? "" : "=", value);
}

std::vector<std::string> compiler_options(const Kernel& kernel, bool for_host) {
  std::vector<std::string> options;
  for (const std::string& given : kernel.options) {
    std::string option = checked_compiler_option(given);
    const bool is_macro = !option.starts_with("--");
    if (!option.empty() && (is_macro || !for_host)) options.push_back(std::move(option));
  }
  return options;
}

}  // namespace hone
