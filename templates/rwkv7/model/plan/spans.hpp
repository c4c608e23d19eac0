#pragma once

#include "templates/rwkv7/model/pass.hpp"

namespace hone::rwkv7_op {

/// The time mix between its products, with the chunked wkv on spans of each sequence.
class SpanSteps {
 public:
  /// `y` and `q` are fp32 arrays of [rows, C], and `v` is one of the model's type.
  struct Operands {
    Ref out, y, q, v, heads, projected, first_values, lifted, layer, sequences;
  };

  SpanSteps(const Pass& pass, const DeviceInfo& device) : pass_(pass), device_(device) {}

  void add_parameters(Space& space) const;
  /// Among them HEADS.
  void add_defaults(Config& config) const;

  /// How many of a ragged pass's longest sequences it takes, and leaves the rest to the fused
  /// kernel. Zero if it takes all or none.
  static int prompts(const Config& config);

  /// They run one after another, in scratch memory that this reserves.
  std::vector<Launch> launches(Plan& plan, const Config& config, const Operands& of) const;

 private:
  i64 longest() const { return pass_.is_ragged() ? pass_.rows : pass_.sequences.tokens; }

  const Pass& pass_;
  const DeviceInfo& device_;
};

}  // namespace hone::rwkv7_op
