// A check for each family of test matrix. Residuals are taken in fp64, for each matrix on its own.
#pragma once

#include <optional>
#include <vector>

#include "hone/op/op.hpp"
#include "templates/qr/plan/view.hpp"

namespace hone::qr_op {

struct Judge {
  Ref score;
  bool is_full;
};

std::vector<Check> geqrf_checks(const Judge& judge, const View& h, Ref tau, const View& a);
/// `stored` is all of the operand, of which the first `k` columns hold reflectors.
std::vector<Check> orgqr_checks(const Judge& judge, const View& q, const View& stored, Ref tau,
                                int k);
std::vector<Check> qr_checks(const Judge& judge, const std::optional<View>& q, const View& r,
                             const View& a);

}  // namespace hone::qr_op
