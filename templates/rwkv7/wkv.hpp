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

}  // namespace hone::rwkv7_op
