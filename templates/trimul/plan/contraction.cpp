#include "templates/trimul/plan/contraction.hpp"

#include "core/config.hpp"
#include "hone/op/steps.hpp"
#include "templates/trimul/kernels/stream_layout.hpp"

namespace hone::trimul_op {
namespace {

bool uses_cublas(const Config& config) { return text(config, "CONTRACTION") == "cublas"; }

/// Of a batch of `rows` by `columns`, as they lie in memory.
TensorMap matrices_map(const Matrices& matrices, i64 batch, i64 rows, i64 columns, int box_rows) {
  if (matrices.transposed) std::swap(rows, columns);
  const int bytes = size_of(matrices.type);
  return {.base = matrices.data,
          .type = matrices.type,
          .extents = {columns, rows, batch},
          .stride_bytes = {matrices.row_stride * bytes, matrices.batch_stride * bytes},
          .box = {kTileK, box_rows, 1},
          .swizzle_bytes = kSwizzleBytes};
}

}  // namespace

void add_contraction_space(Space& space, bool is_plain, const DeviceInfo& device) {
  std::vector<Value> kernels = {"cublas"};
  if (is_plain && device.has_wgmma()) kernels.emplace_back("wgmma");
  space.parameters.insert(
      space.parameters.end(),
      {{"CONTRACTION", "contraction", "whose kernel it is", kernels, false, {}, true},
       Parameter::gemm_rank("GEMM_ALGORITHM", "contraction", 6, uses_cublas),
       {"CLUSTER",
        "contraction",
        "blocks that share the loads of their columns",
        {1, 2},
        false,
        std::not_fn(uses_cublas),
        true}});
}

Config default_contraction(bool is_plain, const DeviceInfo& device) {
  return {{"CONTRACTION", is_plain && device.has_wgmma() ? "wgmma" : "cublas"},
          {"GEMM_ALGORITHM", 0},
          {"CLUSTER", 1}};
}

Work contraction(Gemm product, const Config& config) {
  if (uses_cublas(config)) {
    product.algorithm = integer(config, "GEMM_ALGORITHM");
    return product;
  }
  const int cluster = integer(config, "CLUSTER");
  const auto& [m, n, k, batch] = std::tie(product.m, product.n, product.k, product.batch);
  return Launch{.kernel = {template_sources(),
                           "trimul/kernels/contraction.cuh",
                           "hone::trimul_op::trimul_contraction",
                           {{"PLANE", type_constant(product.c.type)},
                            {"A_MAJOR", product.a.transposed ? "mn" : "k"},
                            {"B_MAJOR", product.b.transposed ? "k" : "mn"},
                            {"CLUSTER", cluster}}},
                .grid = {batch * ceil_div(m, i64{cluster} * kContractionRows) * cluster *
                         ceil_div(n, kContractionColumns)},
                .block = {i64{kContractionConsumers + 1} * kWarpgroupThreads},
                .cluster = {cluster},
                .shared_bytes = kTileMemoryBytes + kBarrierMemoryBytes,
                .arguments = {matrices_map(product.c, batch, m, n, kWarpgroupRows),
                              matrices_map(product.a, batch, m, k, kWarpgroupRows),
                              matrices_map(product.b, batch, k, n, kPanel / cluster),
                              static_cast<int>(batch), static_cast<int>(m), static_cast<int>(n),
                              static_cast<int>(k), static_cast<float>(product.alpha)},
                .persistent = true,
                .dependent = true};
}

}  // namespace hone::trimul_op
