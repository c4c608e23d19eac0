#include "templates/trimul/unfused.hpp"

#include "hone/op/steps.hpp"

namespace hone::trimul_op {
namespace {

class UnfusedPlanner {
 public:
  UnfusedPlanner(const Sizes& sizes, DType real)
      : sizes_(sizes), real_(real), channel_bytes_(sizes.pairs() * size_of(real)) {
    z_ = plan_.reserve("z", channel_bytes_ * sizes.dim);
    t_ = plan_.reserve("t", channel_bytes_ * sizes.hidden);
    projections_ = plan_.reserve("projections", channel_bytes_ * sizes.hidden);
  }

  Plan build(Ref out) && {
    const i64 pairs = sizes_.pairs();
    pointwise("unfused_norm", pairs * 32, {z_, kX, kNormWeight, kNormBias, pairs, sizes_.dim});
    contract();
    project(projections_, weights(kOutGate), 0, sizes_.hidden);
    pointwise("unfused_norm_gate", pairs,
              {t_, projections_, kOutNormWeight, kOutNormBias, pairs, sizes_.hidden});

    const Ref y = real_ == DType::f32 ? out : z_;
    multiply({.m = pairs,
              .n = sizes_.dim,
              .k = sizes_.hidden,
              .a = {.data = t_, .type = real_, .row_stride = pairs, .transposed = true},
              .b = {.data = weights(kToOut),
                    .type = real_,
                    .row_stride = sizes_.hidden,
                    .transposed = true},
              .c = {y, real_, sizes_.dim}});
    if (y != out) plan_.add("unfused", convert_step(out, DType::f32, y, real_, pairs * sizes_.dim));
    return std::move(plan_);
  }

 private:
  /// Goes by quarters of the channels, so that a, b and their gates together are only as big as t.
  void contract() {
    const int channels = sizes_.hidden / 4;
    const auto quarter = [&](int index) {
      return projections_ + channel_bytes_ * channels * index;
    };
    const Ref matrices[] = {weights(kLeftProj), weights(kLeftGate), weights(kRightProj),
                            weights(kRightGate)};
    for (int first = 0; first < sizes_.hidden; first += channels) {
      for (int index = 0; index < 4; ++index) {
        project(quarter(index), matrices[index], first, channels);
      }
      for (const int index : {0, 2}) {
        pointwise("unfused_gate", sizes_.pairs(),
                  {quarter(index), quarter(index + 1), kMask, sizes_.pairs(), channels});
      }
      multiply(sizes_.contraction(t_ + channel_bytes_ * first, quarter(0), quarter(2), real_,
                                  sizes_.n, i64{sizes_.batch} * channels));
    }
  }

  /// A copy of a weight matrix in the type of the arithmetic.
  Ref weights(Ref matrix) {
    const i64 count = i64{sizes_.dim} * sizes_.hidden;
    const Ref copy = plan_.reserve("weights", count * size_of(real_));
    plan_.add("unfused", convert_step(copy, real_, matrix, DType::f32, count));
    return copy;
  }

  void project(Ref out, Ref matrix, int first_channel, int channels) {
    multiply({.m = channels,
              .n = sizes_.pairs(),
              .k = sizes_.dim,
              .a = {matrix + i64{first_channel} * sizes_.dim * size_of(real_), real_, sizes_.dim},
              .b = {.data = z_, .type = real_, .row_stride = sizes_.dim, .transposed = true},
              .c = {out, real_, sizes_.pairs()}});
  }

  void multiply(Gemm gemm) {
    gemm.allow_tf32 = true;
    plan_.add("unfused", gemm);
  }

  void pointwise(const std::string& entry, i64 threads, std::vector<KernelArgument> arguments) {
    plan_.add("unfused",
              launch_over(threads, "trimul/unfused.cuh", "hone::trimul_op::" + entry,
                          {{"REAL", std::string(to_string(real_))}}, std::move(arguments)));
  }

  const Sizes& sizes_;
  DType real_;
  i64 channel_bytes_;
  Plan plan_;
  Ref z_, t_, projections_;
};

}  // namespace

Plan unfused_plan(const Sizes& sizes, DType real, Ref out) {
  return UnfusedPlanner(sizes, real).build(out);
}

}  // namespace hone::trimul_op
