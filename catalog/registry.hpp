#pragma once

#include <vector>

#include "hone/catalog.hpp"
#include "hone/op/op.hpp"

namespace hone {

/// Whether it came through register_op().
bool is_registered(const Op& op);

/// Whether find_op() takes it for the path of a manifest.
bool names_a_manifest(std::string_view name);

}  // namespace hone
