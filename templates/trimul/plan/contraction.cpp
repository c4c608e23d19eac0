#include "templates/trimul/plan/contraction.hpp"

#include "core/config.hpp"
#include "hone/op/steps.hpp"
#include "templates/trimul/kernels/contraction_layout.hpp"

namespace hone::trimul_op {
namespace {

bool uses_cublas(const Config& config) { return text(config, "CONTRACTION") == "cublas"; }

/// Of a batch of `rows` by `columns`, as they lie in memory.
TensorMap planes_map(const Matrices& matrices, i64 batch, i64 rows, i64 columns, int box_rows) {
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
  const auto own = [&](const char* name, const char* description, std::vector<Value> values) {
    space.parameters.push_back({name, "contraction", description, std::move(values), false,
                                std::not_fn(uses_cublas)});
  };
  space.parameters.push_back({"CONTRACTION", "contraction", "whose kernel it is", kernels});
  space.parameters.push_back(Parameter::gemm_rank("GEMM_ALGORITHM", "contraction", 6, uses_cublas));
  own("TILE_M", "the rows of a block's tile", {128, 192, 64});
  own("TILE_N", "its columns", {256, 192, 128, 64});
  own("CLUSTER", "blocks that share the loads of their columns", {1, 2});
  own("EVICTION", "", {"first", "normal"});
  space.constraints.push_back({"the contraction's tile fits in registers", [](const Config& config) {
                                 return integer(config, "TILE_M") * integer(config, "TILE_N") <=
                                        192 * 192;
                               }});
}

Config default_contraction(bool is_plain, const DeviceInfo& device) {
  return {{"CONTRACTION", is_plain && device.has_wgmma() ? "wgmma" : "cublas"},
          {"GEMM_ALGORITHM", 0},
          {"TILE_M", 128},
          {"TILE_N", 256},
          {"EVICTION", "first"},
          {"CLUSTER", 1}};
}

Work contraction(Gemm product, const Config& config) {
  if (uses_cublas(config)) {
    product.algorithm = integer(config, "GEMM_ALGORITHM");
    return product;
  }
  const int tile_m = integer(config, "TILE_M");
  const int tile_n = integer(config, "TILE_N");
  const int cluster = integer(config, "CLUSTER");
  const int consumers = tile_m / kWarpgroupRows;
  const auto& [m, n, k, batch] = std::tie(product.m, product.n, product.k, product.batch);
  const int b_rows = (product.b.transposed ? tile_n : kTileK) / cluster;
  return Launch{
      .kernel = {template_sources(),
                 "trimul/kernels/contraction.cuh",
                 "hone::trimul_op::trimul_contraction",
                 {{"PLANE", type_constant(product.c.type)},
                  {"A_MAJOR", product.a.transposed ? "mn" : "k"},
                  {"B_MAJOR", product.b.transposed ? "k" : "mn"},
                  {"CONSUMERS", consumers},
                  {"TILE_N", tile_n},
                  {"EVICTION", config.at("EVICTION")},
                  {"CLUSTER", cluster}}},
      .grid = {batch * ceil_div(m, i64{cluster} * tile_m) * cluster * ceil_div(n, tile_n)},
      .block = {i64{consumers + 1} * kWarpgroupThreads},
      .cluster = {cluster},
      .shared_bytes = kTileMemoryBytes + kBarrierMemoryBytes,
      .arguments = {planes_map(product.c, batch, m, n, kWarpgroupRows),
                    planes_map(product.a, batch, m, k, kWarpgroupRows),
                    planes_map(product.b, batch, k, n, b_rows), static_cast<int>(batch),
                    static_cast<int>(m), static_cast<int>(n), static_cast<int>(k),
                    static_cast<float>(product.alpha)},
      .persistent = true,
      .dependent = true};
}

}  // namespace hone::trimul_op
