#include "catalog/manifest/signature.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <functional>
#include <optional>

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

/// What a parameter or a member must be to take a variable: the name of a test, and its argument.
std::string test_for(const Variable& variable, std::size_t at) {
  if (variable.is_null)
    return fmt::format("hone_takes({}, {{hone_signature::hone_pointer, 0}})", at);
  return fmt::format("{}({}, {})", variable.role == Role::scalar ? "hone_takes" : "hone_points_to",
                     at, element_of(variable.type));
}

std::string kind_of(const Variable& variable) {
  if (variable.is_null) return "a pointer";
  return fmt::format("{} of {}", variable.role == Role::scalar ? "a scalar" : "an array",
                     variable.format != nullptr ? variable.format->name : to_string(variable.type));
}

using Demand = std::function<void(const std::string& condition, const std::string& complaint)>;

/// Each test is a template, so that a member which is missing fails it, and is no other error.
void demand_struct(std::span<const Variable> members, std::size_t at, const std::string& kernel,
                   std::string& text, const Demand& demand) {
  const std::string type = fmt::format("hone_kernel::hone_Parameter<{}>", at);
  const std::string argument =
      fmt::format("argument {} ({})", at + 1, members.front().argument_name());
  const std::string parameter = fmt::format("parameter {} of {}", at + 1, kernel);
  demand(fmt::format("__is_class({})", type),
         fmt::format("{} has fields, but {} is not a struct", argument, parameter));
  for (const Variable& variable : members) {
    const Member& member = *variable.member;
    const std::string test = fmt::format("hone_member_{}_{}", at, member.offset);
    text += fmt::format("hone_MEMBER_TEST({}, {}, {}, ({}))\n", test, member.designator,
                        member.offset, "hone_member::" + test_for(variable, 0));
    const auto require = [&](const char* unlike, std::string_view complaint) {
      demand(fmt::format("{}<{}>() != hone_signature::{}", test, type, unlike),
             fmt::format("{} has the field {}, but {}", argument, plain(member.designator),
                         complaint));
    };
    if (!member.is_placed)
      require(
          "hone_missing",
          fmt::format("{} has no public member of that name. Correct the name, or give its offset",
                      parameter));
    require("hone_mistyped",
            fmt::format("in {} it is not {}. Change its type", parameter, kind_of(variable)));
    require(
        "hone_misplaced",
        fmt::format(
            "in {} it is not at byte {}. List all the fields in their order, or give its offset",
            parameter, member.offset));
  }
  demand(
      fmt::format("hone_signature::hone_ends_at<{}>({})", type,
                  members.back().member->offset + members.back().passed_bytes()),
      fmt::format("the fields of {} do not make up all of {}. List them all", argument, parameter));
}

/// Without a label, the assertions have no messages.
std::string assertions(const KernelCall& call, const std::optional<std::string>& label) {
  const std::string name = Kernel{.entry = call.entry}.symbol();
  std::string text =
      fmt::format("using hone_kernel = hone_signature::hone_Kernel<decltype(&{})>;\n", call.entry);
  const auto demand = [&](const std::string& condition, const std::string& complaint) {
    text += fmt::format("static_assert({}, \"{}\");\n", condition,
                        label ? fmt::format("hone: {}: {} (end)", plain(*label), complaint) : "");
  };
  const std::vector<std::span<const Variable>> parameters = call.parameters();
  const std::size_t count = parameters.size();
  demand(fmt::format("hone_kernel::hone_count >= {}", count),
         fmt::format("{} arguments are listed, but {} has fewer parameters. List just the "
                     "kernel's, in its order",
                     count, name));
  demand(fmt::format("hone_kernel::hone_count <= {}", count),
         fmt::format("{} arguments are listed, but {} has more parameters. List all the kernel's, "
                     "in its order",
                     count, name));
  for (std::size_t at = 0; at < count; ++at) {
    const Variable& argument = parameters[at].front();
    if (argument.member) {
      demand_struct(parameters[at], at, name, text, demand);
      continue;
    }
    if (argument.mapping) {
      demand(
          fmt::format("hone_kernel::hone_takes_map({})", at),
          fmt::format("argument {0} is a tensor map over {1}, but parameter {0} of {2} is not. "
                      "Declare it as const __grid_constant__ hone::TensorMap, or change the order",
                      at + 1, plain(argument.name), name));
      continue;
    }
    demand("hone_kernel::" + test_for(argument, at),
           fmt::format("argument {0} ({1}) is {2}, but parameter {0} of {3} is not. Change its "
                       "type or its role, or the order",
                       at + 1, plain(argument.name), kind_of(argument), name));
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

}  // namespace

std::string signature_demands(const KernelCall& call, const std::string& label) {
  return assertions(call, label);
}

std::string signature_conditions(const KernelCall& call) { return assertions(call, std::nullopt); }

}  // namespace hone::manifest
