#pragma once

#include "hone/op/device_info.hpp"
#include "hone/op/space.hpp"
#include "templates/rwkv7/sizes.hpp"

namespace hone::rwkv7_op {

/// out[rows, width] = activations[rows, k] weights, by one of four algorithms.
struct Projection {
  i64 rows;
  i64 k;
  i64 width;
  DType type;  ///< Of the weights.
  DType input_type;
  DType output_type;
  double density = 1;
  bool rectifies = false;      ///< The activations are the input rectified and squared.
  bool is_transposed = false;  ///< The weights are [width, k], so all of them are read.
  /// cuBLAS may take the activations rounded to `type`, which halves its work.
  bool may_round = false;

  /// The channel mix's two, with `value` and with `key`.
  static Projection down(const Sizes& sizes, DType input_type, bool rectifies);
  static Projection up(const Sizes& sizes, DType input_type);

  Space space(const DeviceInfo& device) const;
  Config default_config(const DeviceInfo& device) const;
  Config dense_config() const;
  /// Whether a block has the registers and the shared memory that it needs.
  bool fits(const Config& config, const DeviceInfo& device) const;
  /// Its operands are out, the input and the weights.
  Plan plan(const Config& config) const;
  StageCost cost() const;

  const char* stage() const { return is_transposed ? "up" : "down"; }
};

}  // namespace hone::rwkv7_op
