#pragma once

#include "hone/op/device_info.hpp"
#include "hone/op/space.hpp"
#include "templates/qr/plan/method.hpp"

namespace hone::qr_op {

/// For matrices too tall for Strips: a launch for each column of a panel, and GEMMs in fp32 for the
/// updates. It has no limit on the rows and needs nothing beyond sm_80.
class Sweeps final : public Method {
 public:
  static Space space();
  static Config default_config();

  Sweeps(const Config& config, const DeviceInfo& device);

  Plan geqrf(const View& h, Ref tau, const View& a) const override;
  Plan orgqr(const View& q, const View& h, Ref tau) const override;
  Plan qr(const std::optional<View>& q, const View& r, const View& a) const override;

 private:
  class Builder;

  int block_;
  i64 blocks_to_fill_;
};

}  // namespace hone::qr_op
