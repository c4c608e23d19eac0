#pragma once

#include <optional>

#include "templates/qr/plan/cholesky_qr.hpp"

namespace hone::qr_op {

/// Adds the steps that factor a panel of any height, and owns the workspace that they need.
///
/// The rows below the panel's top square are cut into leaves, A_i = Q_i R_i. The square and the R_i
/// make a stack, which is factored in the same way, until it fits one block: the root. The leaves
/// are orthogonal changes of rows that are no pivots, so the stack has the panel's own R and tau.
/// The panel's reflectors are the stack's, with each leaf's square times its Q_i.
///
/// If the settings say so, Cholesky QR is tried first, and these steps skip the panels that it
/// took.
class Tsqr {
 public:
  /// A matrix whose columns are yet to be scaled, with their sizes.
  struct Unscaled {
    View a;
    Ref sizes;
  };

  /// For panels of up to the size of `largest`.
  Tsqr(Plan& plan, const BlockedSettings& settings, const View& largest);

  /// `r` is row-major, and `tau` has one row. With a `source`, it is read in place of `panel`.
  void factor(const View& panel, const View& r, const View& tau, PanelResult result,
              const std::optional<Unscaled>& source = {});
  /// V'V of the latest panel.
  View gram(int width) const;

 private:
  /// The workspace of a level of the tree.
  struct Level {
    Ref stack;
    Ref grams;
    Ref pivots;
  };

  /// 0 if the rows fit the root.
  int leaves_for(int rows) const;
  Level reserve(int leaves);
  Launch panel_step(const View& panel, const std::optional<Unscaled>& source, const View& r,
                    const View& tau, const Level& level, int leaves, bool forms_q = false) const;
  Launch expand_step(const View& panel, const Level& level, int leaves) const;

  Plan& plan_;
  BlockedSettings settings_;
  View largest_;
  int width_;  ///< That the kernels are compiled for.
  Level root_;
  std::vector<Level> levels_;
  std::optional<CholeskyQr> cholesky_;
  std::optional<Ref> is_done_;  ///< By Cholesky QR, for the latest panel.
};

}  // namespace hone::qr_op
