#include "templates/trimul/backward/op.hpp"

#include <fmt/format.h>

#include "templates/trimul/backward/checks.hpp"
#include "templates/trimul/backward/fused.hpp"
#include "templates/trimul/backward/unfused.hpp"

namespace hone::trimul_op {
namespace {

class Backward final : public Op {
 public:
  Backward()
      : Op("trimul_backward", "The gradients of TriMul's x and weights",
           joined(Sizes::fields(true),
                  {Field::minor_choice("saved", "whether a, b and t come from trimul_saving",
                                       {"no", "yes"})}),
           training_suites(",saved=yes")) {
    std::vector<OperandSpec> operands = joined(Sizes::first_specs("dx"), Layer::weight_specs());
    operands.push_back(Sizes::pairs_spec("dy", Role::in));
    for (const OperandSpec& weight : Layer::weight_specs()) {
      if (weight.role != Role::in) continue;
      operands.push_back({.name = weight.name + ".grad",
                          .role = Role::out,
                          .type = weight.type,
                          .extents = weight.extents,
                          .optional = weight.optional});
    }
    const std::vector<std::string> options = {"direction", "accuracy", "gate", "residual"};
    declare({operands, options, "", {{"saved", "no"}}});
    declare(
        {joined(operands, Sizes::saved_specs(Role::in)), options, "_saved", {{"saved", "yes"}}});
  }

  void validate(const Problem& problem) const override {
    sizes_of(problem).validate_for_training();
  }

  Space space(const Problem& problem, const DeviceInfo& device) const override {
    const Sizes sizes = sizes_of(problem);
    return has_fused_backward(sizes, device) ? fused_backward_space(sizes, device) : Space{};
  }

  Config default_config(const Problem& problem, const DeviceInfo& device) const override {
    const Sizes sizes = sizes_of(problem);
    return has_fused_backward(sizes, device) ? fused_backward_default(sizes, device) : Config{};
  }

  Plan plan(const Problem& problem, const Config& config, const DeviceInfo& device) const override {
    const Sizes sizes = sizes_of(problem);
    return has_fused_backward(sizes, device) ? fused_backward_plan(sizes, config, device)
                                             : unfused_backward_plan(sizes, DType::f32);
  }

  std::vector<Check> checks(const Problem& problem) const override {
    return backward_checks(sizes_of(problem));
  }

  /// Of the fused plan, from saved planes.
  std::vector<StageCost> cost(const Problem& problem) const override {
    const Sizes sizes = sizes_of(problem);
    const auto pairs = static_cast<double>(sizes.pairs());
    const double d = sizes.form.dim;
    const double h = sizes.form.hidden;
    const double row = d * size_of(sizes.type);
    return {{"back", pairs * (2 * row + 6 * (d + h)), 2 * pairs * d * (d + 2 * h)},
            {"weights", pairs * (8 * d + 10 * h), 2 * pairs * d * (d + 5 * h)},
            {"contraction", pairs * 12 * h, 4 * pairs * h * sizes.n},
            {"front", pairs * (row * (sizes.is_residual ? 2 : 1) + 4 * d + 12 * h),
             2 * pairs * d * (d + 8 * h)}};
  }

 private:
  static Sizes sizes_of(const Problem& problem) {
    return Sizes(problem, problem.choice("saved") == "yes");
  }
};

}  // namespace

std::unique_ptr<Op> make_backward_op() { return std::make_unique<Backward>(); }

std::vector<Suite> training_suites(const std::string& more) {
  const auto shape = [&](int n, int width) {
    return fmt::format("n={0},dim={1},hidden={1},dtype=bf16,gate=after{2}", n, width, more);
  };
  return {{"standard", {shape(384, 128), shape(768, 128), shape(1024, 128), shape(768, 256)}},
          {"small", {shape(9, 64)}}};
}

}  // namespace hone::trimul_op
