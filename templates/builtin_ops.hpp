#pragma once

#include "hone/op/op.hpp"

namespace hone {

/// The ops that ship with hone.
const OpRegistry& builtin_ops();

}  // namespace hone
