#pragma once

#include "templates/rwkv7/base_op.hpp"

namespace hone::rwkv7_op {

class WkvOp final : public BaseOp {
 public:
  WkvOp();

  Space space(const Problem& problem, const DeviceInfo& device) const override;
  Config default_config(const Problem& problem, const DeviceInfo& device) const override;
  Plan plan(const Problem& problem, const Config& config, const DeviceInfo& device) const override;
};

/// The model's sequences have any lengths, and states that lie in slots. Its k and v come divided
/// by powers of two, and it takes the outputs in fp32, divided by both.
struct WkvInModel {
  Ref sequences;
  i64 slot_size;  ///< In elements.
  Ref exponents;  ///< Of k and then v.
};

// The chunked form shares these two.
std::vector<Slot> wkv_slots();
Field wkv_state_field();

Config default_wkv_config(const Sizes& sizes, const DeviceInfo& device);

/// `arguments` are the op's operands.
Launch wkv_launch(const Sizes& sizes, DType state, const Config& config,
                  std::vector<KernelArgument> arguments, const std::optional<WkvInModel>& model);

}  // namespace hone::rwkv7_op
