#pragma once

#include <optional>

#include "templates/qr/plan/view.hpp"

namespace hone::qr_op {

/// A way to factor. All views of a call have one layout, and none is empty unless it says so.
class Method {
 public:
  virtual ~Method() = default;

  /// `h` may be `a` itself. `tau` is [batch, min(m, n)].
  virtual Plan geqrf(const View& h, Ref tau, const View& a) const = 0;
  /// `h` has a column for each reflector, and may have none.
  virtual Plan orgqr(const View& q, const View& h, Ref tau) const = 0;
  /// `a` may have no columns.
  virtual Plan qr(const std::optional<View>& q, const View& r, const View& a) const = 0;
};

}  // namespace hone::qr_op
