#pragma once

#include "templates/rwkv7/model/pass.hpp"

namespace hone::rwkv7_op {

/// What the halves of a layer pass on, to each other and to the next layer.
struct Activations {
  static Activations reserve(Plan& plan, const Pass& pass, const Config& config,
                             const std::string& prefix);

  /// The heads' output where it is beyond fp16, in the last two mixes' place.
  Ref unrounded(const Pass& pass) const { return mixed + 4 * pass.array_bytes(); }

  Ref x, midway, delta, mixed, gated, pre, large, marks, places;
};

/// The operands of a layer's plans.
struct LayerOperands {
  /// In the order that the plans take them.
  std::vector<Ref> list() const;

  Activations arrays;
  Ref weights, state;
  // Only the first half uses these.
  Ref earlier_weights, projected, first_values, sequences, prompts;
};

struct NormOptions {
  int run = 1;           ///< The rows of a block.
  bool squares = false;  ///< The channel mix is as in kernels/squares.cuh.
  std::string file = "norm.cuh";
};

/// Of a kernel that gives each thread 8 channels of a row.
Launch norm_launch(const Pass& pass, const std::string& name, i64 rows,
                   std::vector<KernelArgument> arguments, const NormOptions& options = {});

/// Whether the key's product gives the squares.
bool has_fused_squares(const Config& config);
bool has_fused_heads(const Config& config);

/// From the first norm to the heads' output.
Plan first_half(const Pass& pass, const Config& config, const DeviceInfo& device,
                bool is_first_layer);

/// From the output projection to the channel mix's output. Kernels read the tables as soon as they
/// start, so if the step before makes those, this waits for its end.
Plan second_half(const Pass& pass, const Config& config, const DeviceInfo& device,
                 bool follows_tables);

}  // namespace hone::rwkv7_op
