#pragma once

#include "templates/trimul/problem.hpp"

namespace hone::trimul_op {

/// TriMul's backward pass step by step, with library GEMMs. In fp32, where `fast` lets the products
/// use TF32, it serves every form and GPU. In fp64 it is the reference, whose gradients are fp32.
Plan unfused_backward_plan(const Sizes& sizes, DType real);

}  // namespace hone::trimul_op
