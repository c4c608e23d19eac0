// The part of a manifest that says what arrays and scalars there are.
#pragma once

#include "catalog/manifest/read_space.hpp"

namespace hone::manifest {

constexpr std::size_t kMostVariables = 64;

/// Fills in the variables: the arguments, then the scratch arrays. Returns those that a kernel
/// takes if its step lists none.
std::vector<Variable> read_variables(const Entry& root, const Names& names, Manifest& manifest);

/// A value that is no operand: {"type": ..., "value": ...}.
Variable read_scalar(const Entry& entry, std::string name, const std::vector<std::string>& names);

Variable null_pointer(const Entry& entry, std::string name);

Number read_number(const Entry& entry, const std::vector<std::string>& names);

std::vector<Expression> read_expressions(const Entry& entry, std::size_t most,
                                         const std::vector<std::string>& names);

}  // namespace hone::manifest
