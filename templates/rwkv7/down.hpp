#pragma once

#include "hone/op/device_info.hpp"
#include "hone/op/space.hpp"
#include "templates/rwkv7/sizes.hpp"

namespace hone::rwkv7_op {

/// out[rows, C] = activations[rows, F] value[F, C], by one of three algorithms.
struct DownProjection {
  Sizes sizes;
  DType input_type;
  bool rectifies;  ///< The activations are the input rectified and squared.

  Space space(const DeviceInfo& device) const;
  Config default_config(const DeviceInfo& device) const;
  static Config dense_config();
  /// Its operands are out, the input and value.
  Plan plan(const Config& config) const;
  StageCost cost() const;
};

}  // namespace hone::rwkv7_op
