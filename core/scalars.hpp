// The bytes of a scalar, and the number that they stand for.
#pragma once

#include <optional>

#include "hone/argument.hpp"
#include "hone/config.hpp"
#include "hone/op/dtype.hpp"

namespace hone {

/// Nothing if an integer type cannot hold it.
std::optional<std::uint64_t> bits_as(DType type, long double value);

/// An integer where the type is one and 63 bits hold it.
Value value_of(DType type, Argument scalar);

/// For a value that is not text.
long double number_of(const Value& value);

}  // namespace hone
