#pragma once

#include <string_view>

#include "hone/op/op.hpp"

namespace hone {

/// Its place among the op's fields, whatever its letter case. Throws, with a suggestion, if the op
/// has no such field.
std::size_t field_index(const Op& op, std::string_view name);

}  // namespace hone
