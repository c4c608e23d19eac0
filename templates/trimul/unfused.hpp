#pragma once

#include "templates/trimul/problem.hpp"

namespace hone::trimul_op {

/// TriMul step by step with library GEMMs, writing fp32 to `out`. In fp64 it is the reference; in
/// fp32, where the products may use TF32, it is the baseline.
Plan unfused_plan(const Sizes& sizes, DType real, Ref out);

}  // namespace hone::trimul_op
