#pragma once

#include "templates/rwkv7/ffn/projection.hpp"
#include "templates/rwkv7/model/weights.hpp"

namespace hone::rwkv7_op {

// The operands, in the order of a call.
constexpr Ref kLogits{0};
constexpr Ref kTokens{1};
constexpr Ref kStarts{2};
constexpr Ref kSlots{3};
constexpr Ref kStates{4};
constexpr Ref kWeights{5};

/// The fields of a problem of rwkv7.model, by name.
struct Pass {
  explicit Pass(const Problem& problem)
      : sequences(Sizes::of(problem)),
        weights({problem["layers"], problem["channels"], problem["ffn"], problem["vocabulary"],
                 problem["rank_w"], problem["rank_a"], problem["rank_g"], problem["rank_v"]}),
        rows(sequences.rows() - problem["missing"]),
        slots(problem["slots"]),
        state_type(problem.type("state")),
        gives_all_logits(problem.choice("logits") == "all") {}

  DType type() const { return sequences.type; }
  i64 channels() const { return sequences.channels; }
  /// Its plan also runs any fewer rows and sequences. kernels/ragged.cuh says how.
  bool is_ragged() const { return rows < sequences.rows(); }
  i64 logit_rows() const { return gives_all_logits ? rows : sequences.batch; }
  /// Of an array of [rows, C] in the model's type.
  i64 array_bytes() const { return rows * channels() * size_of(type()); }
  i64 slot_size() const { return weights.sizes.layers * kStateRows * channels(); }

  /// What a kernel needs for a LayerLayout.
  Config layer_constants() const {
    const LayerLayout& layer = weights.layer;
    return {{"CHANNELS", layer.channels},  {"FFN", layer.ffn},
            {"RANK_W", layer.ranks[kOfW]}, {"RANK_A", layer.ranks[kOfA]},
            {"RANK_G", layer.ranks[kOfG]}, {"RANK_V", layer.ranks[kOfV]}};
  }

  /// For the steps that take each row on its own.
  Sizes flat(i64 width) const { return {rows, 1, width, sequences.ffn, sequences.density, type()}; }

  /// A kernel of unfused.cuh, on arrays of [rows, width].
  Launch unfused(const std::string& name, i64 width, std::vector<KernelArgument> arguments) const {
    arguments.insert(arguments.end(), {rows * width, static_cast<int>(width)});
    return {.kernel = rwkv7_kernel("model/kernels/unfused.cuh", name, type(), {}),
            .grid = {ceil_div(rows * width, i64{kUnfusedVector} * kUnfusedThreads)},
            .block = {kUnfusedThreads},
            .arguments = std::move(arguments),
            .dependent = true};
  }

  /// The pre-activations are rounded, so two parts for their squares would gain nothing.
  Projection down() const {
    Projection down = Projection::down(flat(channels()), type(), true);
    down.may_round = true;
    down.output_type = DType::f32;
    return down;
  }

  Sizes sequences;
  WeightLayout weights;
  i64 rows;
  i64 slots;
  DType state_type;
  bool gives_all_logits;
};

}  // namespace hone::rwkv7_op
