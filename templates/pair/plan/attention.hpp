// The attention kernel's space and launches, and those of the kernel that packs its bias and mask.
#pragma once

#include "templates/pair/plan/stage_space.hpp"
#include "templates/pair/problem.hpp"

namespace hone::pair_op {

constexpr int kMostGroupRows = 4;

StageSpace attention_space(const Attention& attention, const DeviceInfo& device);

/// Each sample's rows in groups of `rows`, of which the last may be short.
struct RowGroups {
  i64 batch;
  int n;
  int rows;

  static RowGroups of(const Attention& attention, const Config& config);

  i64 count() const { return batch * pieces(n, rows); }
  /// Counted over all the samples.
  i64 first_row(i64 group) const {
    return group / pieces(n, rows) * n + group % pieces(n, rows) * rows;
  }
};

/// The bias and the mask as the kernel reads them.
struct LogitTiles {
  Ref bias;
  Ref mask;

  static LogitTiles reserve(Plan& plan, const Attention& attention, const RowGroups& groups);
};

/// And as the caller has them.
struct PlainLogits {
  Ref bias;
  DType bias_type;
  Ref mask;
  bool transposes_bias = false;
  bool transposes_mask = false;
};

Launch pack_bias_launch(const Attention& attention, const RowGroups& groups, LogitTiles tiles,
                        const PlainLogits& plain);

/// The arrays for `groups` groups from `first_group` on. A row has `planes` planes in each.
struct Strip {
  Ref o;
  Ref q;
  Ref k;
  Ref v;
  int planes;
  i64 first_group;
  i64 groups;
};

/// q, k and v of triangle_attention, with steps that convert them if need be.
Strip narrowed_operands(Plan& plan, const Attention& attention, const RowGroups& groups);

Launch attention_launch(const Attention& attention, const Config& config, const Strip& strip,
                        LogitTiles tiles, KernelArgument scale, const DeviceInfo& device);

}  // namespace hone::pair_op
