// The batched product of planes, by hone's own kernel or by cuBLAS.
#pragma once

#include "hone/op/device_info.hpp"
#include "hone/op/plan.hpp"
#include "hone/op/space.hpp"

namespace hone::trimul_op {

// Enough for cuBLAS's Hopper kernels. More would serve only to split k, which never pays here.
constexpr i64 kGemmScratchBytes = 1 << 20;

/// `is_plain` says that the products have one part, and so a result of the operands' type.
void add_contraction_space(Space& space, bool is_plain, const DeviceInfo& device);
Config default_contraction(bool is_plain, const DeviceInfo& device);

/// The product as the config has it done. Its matrices' sides are multiples of 16.
Work contraction(Gemm product, const Config& config);

}  // namespace hone::trimul_op
