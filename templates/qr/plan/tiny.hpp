#pragma once

#include "hone/op/device_info.hpp"
#include "hone/op/space.hpp"
#include "templates/qr/kernels/tiny_layout.hpp"
#include "templates/qr/plan/method.hpp"

namespace hone::qr_op {

/// For matrices that fit whole in the registers of a block, a warp or a part of one: see tiny.cuh.
/// `widest` has the rows of a call's matrices, and the most columns that any of them has.
class Tiny final : public Method {
 public:
  /// 32 if a warp is enough, and 0 if no block is.
  static int fewest_lanes(const View& widest, const DeviceInfo& device);
  static Space space(const View& widest, const DeviceInfo& device);
  static Config default_config(const View& widest, const DeviceInfo& device);

  Tiny(const View& widest, const Config& config);

  Plan geqrf(const View& h, Ref tau, const View& a) const override;
  Plan orgqr(const View& q, const View& h, Ref tau) const override;
  Plan qr(const std::optional<View>& q, const View& r, const View& a) const override;

 private:
  int held() const { return rows_.held * columns_.held; }
  int lanes() const { return rows_.lanes * columns_.lanes; }
  bool spans_warps() const { return lanes() > 32; }
  bool fits(const View& widest, const DeviceInfo& device) const;
  int shared_bytes(const View& a) const;
  int overhead() const;
  Plan launch(TinyTask task, const View& out, const View& q, Ref tau, const View& a) const;

  TinySide rows_;
  TinySide columns_;
  int warps_;
};

}  // namespace hone::qr_op
