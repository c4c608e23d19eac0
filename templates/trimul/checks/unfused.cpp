#include "templates/trimul/checks/unfused.hpp"

#include "hone/op/steps.hpp"

namespace hone::trimul_op {
namespace {

class UnfusedPlanner {
 public:
  UnfusedPlanner(const Sizes& sizes, DType real)
      : sizes_(sizes),
        real_(real),
        dim_(sizes.form.dim),
        hidden_(sizes.form.hidden),
        pairs_(sizes.pairs()),
        channel_bytes_(pairs_ * size_of(real)) {
    z_ = plan_.reserve("z", channel_bytes_ * dim_);
    t_ = plan_.reserve("t", channel_bytes_ * hidden_);
    projections_ =
        plan_.reserve("projections", channel_bytes_ * std::max(hidden_, sizes.form.gate_width()));
    for (const Operand& weight : sizes.weights()) {
      if (weight.role == Role::scalar) continue;
      const Ref given{kFirstWeight + static_cast<int>(weights_.size())};
      weights_.push_back(plan_.reserve(weight.name, weight.elements() * size_of(real)));
      plan_.add("unfused",
                convert_step(weights_.back(), real, given, weight.type, weight.elements()));
    }
  }

  Plan build(DType out) && {
    const int after = sizes_.form.gates_after ? 1 : 0;
    pointwise("norm", pairs_ * 32,
              {z_, kX, weights_[kNormWeight], weights_[kNormBias], pairs_, dim_, kUsualEpsilon});
    contract();
    if (after != 0) {
      to_rows(projections_, {z_, real_, dim_}, kOutGate, dim_);
    } else {
      to_planes(projections_, kOutGate, 0, hidden_);
    }
    pointwise("hidden", pairs_,
              {t_, weights_[kOutNormWeight], weights_[kOutNormBias], projections_,
               weights_[kOutGateBias], 1 - after, pairs_, hidden_, kUsualEpsilon});
    const Ref y = real_ == out ? kY : z_;
    to_rows(y, {t_, real_, pairs_, 0, true}, kToOut, hidden_);
    pointwise("output", pairs_ * dim_,
              {y, weights_[kToOutBias], projections_, weights_[kOutGateBias], after, kX,
               sizes_.is_residual ? 1 : 0, pairs_ * dim_, dim_});
    if (y != kY) plan_.add("unfused", convert_step(kY, out, y, real_, pairs_ * dim_));
    return std::move(plan_);
  }

 private:
  /// Goes by quarters of the channels, so that a, b and their gates together are only as big as t.
  void contract() {
    const int channels = hidden_ / 4;
    const i64 n = sizes_.n;
    const auto quarter = [&](int index) {
      return projections_ + channel_bytes_ * channels * index;
    };
    for (int first = 0; first < hidden_; first += channels) {
      for (const int side : {0, 1}) {
        const auto bias = [&](Weight left) {
          return weights_[left + side] + i64{first} * size_of(real_);
        };
        to_planes(quarter(side), kLeftProj + side, first, channels);
        to_planes(quarter(2), kLeftGate + side, first, channels);
        pointwise("gate", pairs_,
                  {quarter(side), bias(kLeftProjBias), quarter(2), bias(kLeftGateBias), kMask,
                   pairs_, channels});
      }
      multiply({.m = n,
                .n = n,
                .k = n,
                .batch = i64{sizes_.batch} * channels,
                .a = {quarter(0), real_, n, n * n, sizes_.incoming},
                .b = {quarter(1), real_, n, n * n, !sizes_.incoming},
                .c = {t_ + channel_bytes_ * first, real_, n, n * n}});
    }
  }

  /// Some channels of a projection of z, as [channel, pair].
  void to_planes(Ref out, int matrix, int first_channel, int channels) {
    multiply({.m = channels,
              .n = pairs_,
              .k = dim_,
              .a = {weights_[matrix] + i64{first_channel} * dim_ * size_of(real_), real_, dim_},
              .b = {z_, real_, dim_, 0, true},
              .c = {out, real_, pairs_}});
  }

  /// A projection as [pair, dim].
  void to_rows(Ref out, const Matrices& in, Weight matrix, int depth) {
    multiply({.m = pairs_,
              .n = dim_,
              .k = depth,
              .a = in,
              .b = {weights_[matrix], real_, depth, 0, true},
              .c = {out, real_, dim_}});
  }

  void multiply(Gemm gemm) {
    gemm.allow_tf32 = sizes_.form.parts == 1;
    plan_.add("unfused", gemm);
  }

  void pointwise(const std::string& name, i64 threads, std::vector<KernelArgument> arguments) {
    plan_.add("unfused",
              launch_over(threads, "trimul/checks/unfused.cuh", "hone::trimul_op::unfused_" + name,
                          {{"REAL", type_constant(real_)},
                           {"TYPE", type_constant(sizes_.type)},
                           {"MASK", type_constant(sizes_.mask_type)}},
                          std::move(arguments)));
  }

  const Sizes& sizes_;
  DType real_;
  int dim_;
  int hidden_;
  i64 pairs_;
  i64 channel_bytes_;
  Plan plan_;
  Ref z_, t_, projections_;
  std::vector<Ref> weights_;  ///< Copies in the type of the arithmetic.
};

}  // namespace

Plan unfused_plan(const Sizes& sizes, DType real, DType out) {
  return UnfusedPlanner(sizes, real).build(out);
}

}  // namespace hone::trimul_op
