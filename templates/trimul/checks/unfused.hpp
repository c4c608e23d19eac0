#pragma once

#include "templates/trimul/problem.hpp"

namespace hone::trimul_op {

/// TriMul step by step with library GEMMs. In fp64 it is the reference; in fp32, where `fast` lets
/// the products use TF32, it is the baseline. Its operands are y, of type `out`, then x, the mask,
/// and every one of the weights' arrays. The layer norms' epsilon is the usual one.
Plan unfused_plan(const Sizes& sizes, DType real, DType out);

}  // namespace hone::trimul_op
