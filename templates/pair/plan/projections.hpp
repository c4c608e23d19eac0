// The spaces and launches of the kernels that multiply pairs by weights: the front and the MLP.
#pragma once

#include "templates/pair/plan/stage_space.hpp"
#include "templates/pair/problem.hpp"

namespace hone::pair_op {

StageSpace front_space(const Layer& layer, const DeviceInfo& device);
StageSpace mlp_space(const Layer& layer, const DeviceInfo& device);

/// Enough for the packed weights in any config.
i64 packed_bytes(const Layer& layer);

/// As in pair_rows.cuh.
struct PairRange {
  i64 count;
  int n = 1;
  i64 first_row = 0;
  bool is_transposed = false;
};

struct Projector {
  const Layer& layer;
  const Config& config;
  const DeviceInfo& device;
  Ref packed;

  void add_pack(Plan& plan) const;
  Launch front(Projections projections, Ref planes, Ref bias, const PairRange& range) const;
  Launch mlp(Ref planes, const PairRange& range) const;
};

}  // namespace hone::pair_op
