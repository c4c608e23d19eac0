#pragma once

#include <functional>

#include "hone/op/device_info.hpp"
#include "hone/op/space.hpp"
#include "templates/qr/plan/blocked_settings.hpp"
#include "templates/qr/plan/method.hpp"

namespace hone::qr_op {

/// For fp64, and for matrices too tall for Strips: blocked Householder QR with TSQR for its panels
/// and its updates on the tensor cores. It has no limit on the rows and needs nothing beyond sm_80.
class Blocked final : public Method {
 public:
  static Space space(DType type, const DeviceInfo& device);
  static Config default_config(const View& a, const DeviceInfo& device);

  /// `keeps_rows` is for the tail, which is left to Strips.
  Blocked(DType type, const Config& config, const DeviceInfo& device, bool keeps_rows);

  Plan geqrf(const View& h, Ref tau, const View& a) const override;
  Plan orgqr(const View& q, const View& h, Ref tau) const override;
  Plan qr(const std::optional<View>& q, const View& r, const View& a) const override;

 private:
  class Builder;
  /// Adds the steps for `count` matrices from `first` on.
  using AddSteps = std::function<void(Builder&, i64 first, i64 count)>;

  Plan in_rounds(const View& input, const AddSteps& add_steps) const;

  BlockedSettings settings_;
  DeviceInfo device_;
  bool keeps_rows_;
};

}  // namespace hone::qr_op
