#include "templates/trimul/op.hpp"

#include "core/fail.hpp"
#include "templates/trimul/checks.hpp"
#include "templates/trimul/fused.hpp"
#include "templates/trimul/space.hpp"
#include "templates/trimul/unfused.hpp"

namespace hone::trimul_op {
namespace {

// These keep the counts of tiles and planes, and offsets within a plane, in 32 bits. A problem
// near any of them would need terabytes.
constexpr i64 kMaxBatch = 1 << 22;
constexpr i64 kMaxSide = 1 << 15;
constexpr i64 kMaxPaddedPairs = i64{1} << 34;

std::vector<Field> trimul_fields() {
  using Kind = Field::Kind;
  return {
      {.name = "batch", .description = "samples", .max = kMaxBatch, .default_value = 1},
      {.name = "n", .description = "the sequence length", .max = kMaxSide},
      {"dim", Kind::constant, "the channels of x and y", 8, 1024, 8},
      {"hidden", Kind::constant, "the hidden channels", 8, Ranges::kMaxHidden, 8},
      {.name = "direction",
       .kind = Kind::choice,
       .description = "sum over a[i,k] b[j,k], or over a[k,i] b[k,j]",
       .choices = {"outgoing", "incoming"}},
      {.name = "dtype", .kind = Kind::choice, .description = "of x and y", .choices = {"f32"}},
      {.name = "accuracy",
       .kind = Kind::choice,
       .description = "fast is within 2e-2 + 2e-2 |exact|",
       .choices = {"fast"}},
  };
}

std::vector<Suite> trimul_suites() {
  return {{"standard",
           {"batch=2,n=256,dim=128,hidden=128", "batch=1,n=768,dim=128,hidden=128",
            "batch=2,n=256,dim=384,hidden=128", "batch=1,n=512,dim=128,hidden=128",
            "batch=1,n=1024,dim=128,hidden=128", "batch=1,n=768,dim=384,hidden=128",
            "batch=1,n=1024,dim=384,hidden=128"}},
          {"small", {"batch=1,n=24,dim=32,hidden=32"}}};
}

class Trimul final : public Op {
 public:
  Trimul()
      : Op("trimul", "AlphaFold's triangle multiplicative update, gated before the projection",
           trimul_fields(), trimul_suites()) {}

  void validate(const Problem& problem) const override {
    const i64 side = padded_side(static_cast<int>(problem["n"]));
    if (problem["batch"] * side * side > kMaxPaddedPairs) {
      reject("trimul: batch={} and n={} make over 2^34 pairs. Split the batch", problem["batch"],
             problem["n"]);
    }
  }

  std::vector<Operand> operands(const Problem& problem) const override {
    const Sizes sizes(problem);
    const i64 d = sizes.dim;
    const i64 h = sizes.hidden;
    const std::vector<i64> pairs = {sizes.batch, sizes.n, sizes.n};
    const std::vector<i64> activations = {sizes.batch, sizes.n, sizes.n, d};
    const auto input = [](const char* name, std::vector<i64> extents) {
      return Operand{name, Role::in, DType::f32, std::move(extents)};
    };
    return {
        {"y", Role::out, DType::f32, activations, 16},
        {"x", Role::in, DType::f32, activations, 16},
        {.name = "mask", .role = Role::in, .type = DType::f32, .extents = pairs, .optional = true},
        input("norm.weight", {d}),
        input("norm.bias", {d}),
        input("left_proj.weight", {h, d}),
        input("right_proj.weight", {h, d}),
        input("left_gate.weight", {h, d}),
        input("right_gate.weight", {h, d}),
        input("out_gate.weight", {h, d}),
        input("to_out_norm.weight", {h}),
        input("to_out_norm.bias", {h}),
        input("to_out.weight", {d, h})};
  }

  Space space(const Problem& problem, const DeviceInfo& device) const override {
    return make_space(Sizes(problem), device);
  }

  Config default_config(const Problem& problem, const DeviceInfo& device) const override {
    return make_default_config(Sizes(problem), device);
  }

  Plan plan(const Problem& problem, const Config& config, const DeviceInfo& device) const override {
    return fused_plan(Sizes(problem), config, device);
  }

  std::vector<Check> checks(const Problem& problem) const override {
    return make_checks(Sizes(problem), operands(problem));
  }

  std::vector<StageCost> cost(const Problem& problem) const override {
    const Sizes sizes(problem);
    const auto pairs = static_cast<double>(sizes.pairs());
    const double d = sizes.dim;
    const double h = sizes.hidden;
    return {{"front", pairs * (4 * d + 6 * h), pairs * 10 * d * h},
            {"contraction", pairs * 6 * h, pairs * 2 * h * sizes.n},
            {"back", pairs * (4 * h + 4 * d), pairs * 2 * d * h}};
  }

  std::vector<Baseline> baselines(const Problem& problem) const override {
    return {{"unfused", unfused_plan(Sizes(problem), DType::f32, kY)}};
  }
};

}  // namespace

void add_ops(OpRegistry& registry) { registry.add(std::make_unique<Trimul>()); }

}  // namespace hone::trimul_op
