#pragma once

#include "hone/config.hpp"
#include "hone/op/array_view.hpp"

namespace hone::qr_op {

/// Sets `layout`, `leading` and `stride` for a batch of matrices, if they are evenly spaced and
/// each has a unit stride. Otherwise it returns false.
bool infer_strides(const ArrayView& matrices, Config& fields);

}  // namespace hone::qr_op
