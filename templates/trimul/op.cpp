#include "templates/trimul/op.hpp"

#include "core/fail.hpp"
#include "templates/trimul/checks/checks.hpp"
#include "templates/trimul/checks/unfused.hpp"
#include "templates/trimul/plan/cuts.hpp"
#include "templates/trimul/plan/plan.hpp"
#include "templates/trimul/plan/space.hpp"

namespace hone::trimul_op {
namespace {

// These keep the counts of tiles and planes, and offsets within a plane, in 32 bits. A problem
// near any of them would need terabytes.
constexpr i64 kMaxBatch = 1 << 22;
constexpr i64 kMaxSide = 1 << 15;
constexpr i64 kMaxPaddedPairs = i64{1} << 34;

std::vector<Field> trimul_fields() {
  const std::vector<Field> sizes = {
      {.name = "batch", .description = "samples", .max = kMaxBatch, .default_value = 1},
      {.name = "n", .description = "the sequence length", .max = kMaxSide}};
  const std::vector<Field> of_a_call = {
      Field::minor_choice("direction", "sum over a[i,k] b[j,k], or over a[k,i] b[k,j]",
                          {"outgoing", "incoming"}),
      Field::minor_choice(
          "mask", "its type; u8 serves for bool",
          {"f32", "bf16", "f16", "f64", "u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64"}),
      Field::minor_choice("residual", "whether x is added to the result", {"no", "yes"}),
      Field::minor_choice("packed", "whether the weights come from trimul_pack", {"no", "yes"}),
      {.name = "workspace",
       .description = "the most bytes that it may use, or 0 for no limit",
       .min = 0,
       .max = i64{1} << 50,
       .default_value = 0,
       .is_minor = true}};
  return joined(joined(sizes, Layer::fields()), of_a_call);
}

std::vector<Suite> trimul_suites() {
  Suite models{"models", {}};
  for (const int n : {512, 768, 1024, 2048}) {
    for (const char* direction : {"outgoing", "incoming"}) {
      models.shapes.push_back(
          fmt::format("n={},dim=128,hidden=128,dtype=bf16,gate=after,direction={}", n, direction));
    }
  }
  return {{"standard",
           {"batch=2,n=256,dim=128,hidden=128", "batch=1,n=768,dim=128,hidden=128",
            "batch=2,n=256,dim=384,hidden=128", "batch=1,n=512,dim=128,hidden=128",
            "batch=1,n=1024,dim=128,hidden=128", "batch=1,n=768,dim=384,hidden=128",
            "batch=1,n=1024,dim=384,hidden=128"}},
          models,
          {"small", {"batch=1,n=24,dim=32,hidden=32"}}};
}

class Trimul final : public Op {
 public:
  Trimul()
      : Op("trimul", "AlphaFold's triangle multiplicative update", trimul_fields(),
           trimul_suites()) {
    const auto pairs = [](const char* name, Role role) {
      return OperandSpec{.name = name,
                         .role = role,
                         .type = "dtype",
                         .extents = {"batch", "n", "n", "dim"},
                         .leading = 1,
                         .alignment = 16};
    };
    const std::vector<OperandSpec> activations = {pairs("y", Role::out),
                                                  pairs("x", Role::in),
                                                  {.name = "mask",
                                                   .role = Role::in,
                                                   .type = "mask",
                                                   .extents = {"batch", "n", "n"},
                                                   .leading = 1,
                                                   .conversion = Conversion::any,
                                                   .optional = true}};
    const std::vector<std::string> options = {"direction", "accuracy", "gate", "residual",
                                              "workspace"};
    declare({joined(activations, Layer::weight_specs()), options, "", {{"packed", "no"}}});
    declare({joined(activations, {Layer::packed_spec(Role::in)}),
             joined(options, {"hidden"}),
             "_packed",
             {{"packed", "yes"}}});
  }

  void validate(const Problem& problem) const override {
    const Sizes sizes(problem);
    const i64 side = round_up(sizes.n, kWarpRows);
    if (sizes.batch * side * side > kMaxPaddedPairs)
      reject("trimul: batch={} and n={} make over 2^34 pairs. Split the batch", sizes.batch,
             sizes.n);
    if (!Cuts::of(sizes, kWarpRows, false)) {
      reject("trimul: the workspace limit is {} bytes, and batch={} with n={} needs at least {}",
             sizes.workspace_limit, sizes.batch, sizes.n,
             Cuts::finest(sizes).workspace_bytes(sizes, kWarpRows, false));
    }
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
    return trimul_checks(Sizes(problem));
  }

  /// With the gate stored or recomputed, whichever moves less.
  std::vector<StageCost> cost(const Problem& problem) const override {
    const Sizes sizes(problem);
    const auto pairs = static_cast<double>(sizes.pairs());
    const double d = sizes.form.dim;
    const double h = sizes.form.hidden;
    const double g = sizes.form.gate_width();
    const double row = d * size_of(sizes.type);
    const double plane = 2 * h * sizes.form.parts;
    const double products = 2 * pairs * (2 * sizes.form.parts - 1);
    const double stored = 4 * g <= row && !sizes.is_residual && sizes.form.parts == 1 ? g : 0;
    return {{"front", pairs * (row + 2 * plane + 2 * stored), products * d * (4 * h + stored)},
            {"contraction", pairs * 3 * plane, products * h * sizes.n},
            {"back", pairs * (plane + row + (stored > 0 ? 2 * stored : row)),
             products * d * (h + g - stored)}};
  }

  std::vector<Baseline> baselines(const Problem& problem) const override {
    const Sizes sizes(problem);
    if (sizes.is_packed) return {};
    return {{"unfused", unfused_plan(sizes, DType::f32, sizes.type)}};
  }
};

class Pack final : public Op {
 public:
  Pack()
      : Op("trimul_pack", "Packs TriMul's weights once, for calls with packed=yes", Layer::fields(),
           {{"standard", {"dim=128,hidden=128"}}, {"small", {"dim=32,hidden=32"}}}) {
    declare({.operands = joined({Layer::packed_spec(Role::out)}, Layer::weight_specs()),
             .options = {"dtype", "accuracy", "gate"},
             .is_traced = false});
  }

  Space space(const Problem& /*problem*/, const DeviceInfo& /*device*/) const override {
    return {};
  }

  Config default_config(const Problem& /*problem*/, const DeviceInfo& /*device*/) const override {
    return {};
  }

  Plan plan(const Problem& problem, const Config& /*config*/,
            const DeviceInfo& /*device*/) const override {
    return Layer(problem).pack_plan();
  }

  /// With a config that runs on every device.
  std::vector<Check> checks(const Problem& problem) const override {
    return pack_checks(Layer(problem), DeviceInfo::typical("sm_86"));
  }

  std::vector<StageCost> cost(const Problem& problem) const override {
    i64 bytes = 0;
    for (const Operand& operand : operands(problem)) bytes += operand.bytes();
    return {{"pack", static_cast<double>(bytes)}};
  }
};

}  // namespace

void add_ops(OpRegistry& registry) {
  registry.add(std::make_unique<Trimul>());
  registry.add(std::make_unique<Pack>());
}

}  // namespace hone::trimul_op
