#pragma once

#include "templates/qr/plan/view.hpp"

namespace hone::qr_op {

/// Adds steps that apply blocks of reflectors by GEMMs, and owns the workspace that they need.
class Updater {
 public:
  /// For the reflectors in `h`, up to `most_width` at a time, on up to `most_columns` of type
  /// `real`.
  Updater(Plan& plan, const View& h, Ref tau, DType real, int most_width, int most_columns);

  /// target = H' target, where H is the product of the `width` reflectors from column `first`. The
  /// target starts at row `first`.
  void apply_transposed(int first, int width, const View& target);
  /// The first columns of the product of all the reflectors. `q` may be where they are stored.
  void form(const View& q);

 private:
  View packed(const View& buffer, int rows, int columns) const;
  View reserve(const char* name, int rows, int columns) const;
  void prepare(int first, int width);
  void apply(int width, const View& target, bool forward);
  void project(const View& out, const View& v, const View& target);

  Plan& plan_;
  View h_;
  Ref tau_;
  DType real_;
  int most_width_;
  View v_, gram_, triangle_, projection_, weighted_;
  Ref parts_;
};

}  // namespace hone::qr_op
