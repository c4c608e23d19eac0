#pragma once

namespace hone::trimul_op {

/// The same rows and columns of some samples' n by n pairs. A kernel's x, mask and y start at its
/// corner.
struct Window {
  int n;
  int samples;
  int rows;
  int columns;
  int pitch;  ///< The columns with their padding.
};

}  // namespace hone::trimul_op
