// What a user's tokens declare. This is no parser: it finds the few forms that hone cares about.
#pragma once

#include <set>
#include <span>
#include <string>

#include "catalog/manifest/source/source_files.hpp"

namespace hone::manifest {

using Files = std::span<const SourceFile* const>;

/// A template, from its keyword to the end of what it declares.
struct TemplateScope {
  std::size_t first;
  std::size_t last;
  std::vector<std::string_view> parameters;
};

std::vector<TemplateScope> templates_in(std::span<const Token> code);

struct GlobalVariables {
  std::set<std::string> all;        ///< Those declared __constant__ or __device__.
  std::set<std::string> valueless;  ///< The __constant__ ones that have no initial value.
  std::set<std::string> writable;   ///< The __device__ ones that are not const.
};

GlobalVariables global_variables_in(Files files);

/// Of what look like kernels, for a suggestion.
std::vector<std::string> kernel_names_in(Files files);

/// The writable __device__ variables that a kernel's own body names.
std::set<std::string> writable_variables_of(std::string_view kernel, Files files);

/// The places of a kernel's parameters whose types have the word bool.
std::set<std::size_t> bool_parameters_of(std::string_view kernel, Files files);

}  // namespace hone::manifest
