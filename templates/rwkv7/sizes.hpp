#pragma once

#include "hone/op/plan.hpp"
#include "hone/op/problem.hpp"
#include "hone/op/steps.hpp"
#include "templates/rwkv7/kernels/layout.hpp"

namespace hone::rwkv7_op {

struct Sizes {
  i64 batch;
  i64 tokens;
  i64 channels;
  i64 ffn;
  double density;
  DType type;

  static Sizes of(const Problem& problem) {
    return {problem["batch"], problem["tokens"],           problem["channels"],
            problem["ffn"],   problem.fraction("density"), problem.type("dtype")};
  }

  static Field density_field(bool is_ignored = false) {
    return {.name = "density",
            .kind = Field::Kind::fraction,
            .description = "the share of activations that are not zero; it affects only speed",
            .default_value = 0.12,
            .is_ignored = is_ignored};
  }

  i64 rows() const { return batch * tokens; }
  i64 elements() const { return rows() * channels; }
};

inline Kernel rwkv7_kernel(const std::string& file, const std::string& name, DType type,
                           Config constants) {
  constants["TYPE"] = type_constant(type);
  return {template_sources(), "rwkv7/" + file, "hone::rwkv7_op::rwkv7_" + name,
          std::move(constants)};
}

/// c[rows, n] = a[rows, k] b, with scratch memory from the plan. `b` is [n, k] if it is transposed.
inline Gemm product_of(Plan& plan, i64 rows, const Matrices& c, const Matrices& a,
                       const Matrices& b, int algorithm) {
  // Room for the fp32 sums of a depth that is split many ways.
  const i64 scratch_bytes = std::min<i64>(8 << 20, 32 * rows * c.row_stride * size_of(DType::f32));
  return {.m = rows,
          .n = c.row_stride,
          .k = a.row_stride,
          .a = a,
          .b = b,
          .c = c,
          .algorithm = algorithm,
          .scratch = plan.reserve("cuBLAS", scratch_bytes),
          .scratch_bytes = scratch_bytes};
}

}  // namespace hone::rwkv7_op
