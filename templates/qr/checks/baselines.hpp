// NVIDIA's libraries at the same work, each on a column-major copy of the input.
#pragma once

#include <vector>

#include "hone/op/op.hpp"
#include "templates/qr/plan/view.hpp"

namespace hone::qr_op {

/// cuSOLVER, matrix by matrix, and cuBLAS's batched geqrf.
std::vector<Baseline> geqrf_baselines(const View& a);
/// cuSOLVER's orgqr on `k` reflectors, after its geqrf unless there is a `tau` already.
std::vector<Baseline> orgqr_baselines(const View& a, std::optional<Ref> tau, int k, int q_columns);

}  // namespace hone::qr_op
