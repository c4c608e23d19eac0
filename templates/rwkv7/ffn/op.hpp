#pragma once

#include "templates/rwkv7/base_op.hpp"
#include "templates/rwkv7/ffn/projection.hpp"

namespace hone::rwkv7_op {

/// cmix_down and cmix_down_relu; and cmix, which has a mix and an up projection before that.
class ProductOp final : public BaseOp {
 public:
  explicit ProductOp(const Declaration& declaration);

  Space space(const Problem& problem, const DeviceInfo& device) const override;
  Config default_config(const Problem& problem, const DeviceInfo& device) const override;
  Plan plan(const Problem& problem, const Config& config, const DeviceInfo& device) const override;
  std::vector<StageCost> cost(const Problem& problem) const override;
  std::vector<Baseline> baselines(const Problem& problem) const override;

 private:
  Projection down(const Problem& problem) const;
};

}  // namespace hone::rwkv7_op
