#pragma once

#include "hone/op/device_info.hpp"
#include "hone/op/space.hpp"
#include "templates/qr/kernels/tiny_layout.hpp"
#include "templates/qr/plan/method.hpp"

namespace hone::qr_op {

/// For matrices that fit whole in the registers of a warp, or of a part of one: see tiny.cuh.
/// `widest` has the rows of a call's matrices, and the most columns that any of them has.
class Tiny final : public Method {
 public:
  static bool can_hold(const View& widest);
  static Space space(const View& widest);
  static Config default_config(const View& widest, const DeviceInfo& device);

  Tiny(const View& widest, const Config& config);

  Plan geqrf(const View& h, Ref tau, const View& a) const override;
  Plan orgqr(const View& q, const View& h, Ref tau) const override;
  Plan qr(const std::optional<View>& q, const View& r, const View& a) const override;

 private:
  int held() const { return rows_.held * columns_.held; }
  int overhead() const;
  Plan launch(TinyTask task, const View& out, const View& q, Ref tau, const View& a) const;

  TinySide rows_;
  TinySide columns_;
  int warps_;
};

}  // namespace hone::qr_op
