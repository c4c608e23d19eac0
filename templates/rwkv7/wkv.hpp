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

/// For sequences of any lengths, whose states lie in slots.
struct SequenceTable {
  Ref sequences;
  i64 slot_size;  ///< In elements.
};

Config default_wkv_config(const Sizes& sizes, const DeviceInfo& device);

/// `arguments` are the op's operands.
Launch wkv_launch(const Sizes& sizes, DType state, const Config& config,
                  std::vector<KernelArgument> arguments, const std::optional<SequenceTable>& table);

}  // namespace hone::rwkv7_op
