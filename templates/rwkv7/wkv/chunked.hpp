#pragma once

#include "templates/rwkv7/wkv/op.hpp"

namespace hone::rwkv7_op {

/// wkv for long sequences. It rounds the factors of its products, so it is an op of its own.
class ChunkedWkvOp final : public BaseOp {
 public:
  ChunkedWkvOp();

  Space space(const Problem& problem, const DeviceInfo& device) const override;
  Config default_config(const Problem& problem, const DeviceInfo& device) const override;
  Plan plan(const Problem& problem, const Config& config, const DeviceInfo& device) const override;
};

}  // namespace hone::rwkv7_op
