#pragma once

#include "hone/op/device_info.hpp"
#include "templates/qr/plan/blocked_settings.hpp"

namespace hone::qr_op {

/// Adds the steps that try to factor a panel through its Gram matrix, and owns their workspace.
/// That takes two passes over the rows, where TSQR takes a barrier for each column of each node.
/// The device decides whether a panel is conditioned well enough: see reconstruct.cuh.
class CholeskyQr {
 public:
  /// Its arithmetic is all fp64, which many GPUs are slow at.
  static bool suits(DType type, const DeviceInfo& device);
  /// A nearly square panel is quick to factor by reflectors, and often ill-conditioned.
  static bool suits(const View& panel) { return panel.rows >= 4 * kPanelWidth; }

  /// For panels of up to the size of `largest`.
  CholeskyQr(Plan& plan, const BlockedSettings& settings, const View& largest);

  /// As Tsqr::factor(), with V'V in `gram`. Returns an int for each matrix: whether it is done.
  Ref try_to_factor(const View& panel, const View& r, const View& tau, Ref gram,
                    PanelResult result);

 private:
  int parts_for(const View& panel) const;

  Plan& plan_;
  BlockedSettings settings_;
  Ref parts_;
  Ref is_done_;
};

}  // namespace hone::qr_op
