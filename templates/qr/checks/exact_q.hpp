#pragma once

#include "templates/qr/plan/view.hpp"

namespace hone::qr_op {

/// Adds steps that form the first columns of the product of the reflectors in `h`. `q` is fp64.
/// They use the library's GEMMs, and so share no kernel with what they check.
void add_exact_q(Plan& plan, const View& q, const View& h, Ref tau);

}  // namespace hone::qr_op
