#include "catalog/manifest/signature.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace hone::manifest {
namespace {

/// Only what is safe inside a string literal.
std::string plain(std::string text) {
  const auto is_awkward = [](unsigned char c) {
    return std::isalnum(c) == 0 &&
           std::string_view(" .:[]*+-/%").find(static_cast<char>(c)) == std::string_view::npos;
  };
  std::replace_if(text.begin(), text.end(), is_awkward, '_');
  return text;
}

/// As hone_signature.h describes a type.
std::string element_of(DType type) {
  const char* kind = type == DType::bf16 ? "bfloat" : is_floating(type) ? "floating" : "integer";
  return fmt::format("{{hone_signature::hone_{}, {}}}", kind, size_of(type));
}

}  // namespace

std::string signature_demands(const KernelCall& call, const std::string& label) {
  const std::string name = Kernel{.entry = call.entry}.symbol();
  std::string text =
      fmt::format("using hone_kernel = hone_signature::hone_Kernel<decltype(&{})>;\n", call.entry);
  const auto demand = [&](const std::string& condition, const std::string& complaint) {
    text += fmt::format("static_assert({}, \"hone: {}: {} (end)\");\n", condition, plain(label),
                        complaint);
  };
  const std::size_t count = call.arguments.size();
  demand(fmt::format("hone_kernel::hone_count >= {}", count),
         fmt::format("{} arguments are listed, but {} has fewer parameters. List just the "
                     "kernel's, in its order",
                     count, name));
  demand(fmt::format("hone_kernel::hone_count <= {}", count),
         fmt::format("{} arguments are listed, but {} has more parameters. List all the kernel's, "
                     "in its order",
                     count, name));
  for (std::size_t at = 0; at < count; ++at) {
    const Variable& argument = call.arguments[at];
    if (argument.mapping) {
      demand(
          fmt::format("hone_kernel::hone_takes_map({})", at),
          fmt::format("argument {0} is a tensor map over {1}, but parameter {0} of {2} is not. "
                      "Declare it as const __grid_constant__ hone::TensorMap, or change the order",
                      at + 1, plain(argument.name), name));
      continue;
    }
    const bool is_scalar = argument.role == Role::scalar;
    demand(fmt::format("hone_kernel::{}({}, {})", is_scalar ? "hone_takes" : "hone_points_to", at,
                       element_of(argument.type)),
           fmt::format("argument {} ({}) is {} of {}, but parameter {} of {} is not. Change its "
                       "type or its role, or the order",
                       at + 1, plain(argument.name), is_scalar ? "a scalar" : "an array",
                       to_string(argument.type), at + 1, name));
  }
  for (const Variable& variable : call.filled) {
    demand(
        fmt::format(
            "hone_signature::hone_may_hold(hone_signature::hone_Of<decltype({})>::hone_type, {})",
            variable.symbol, element_of(variable.type)),
        fmt::format("the constant {} is of {}, but the source's variable is not. Change its type",
                    variable.name, to_string(variable.type)));
  }
  return text;
}

}  // namespace hone::manifest
