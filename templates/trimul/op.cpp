#include "templates/trimul/op.hpp"

#include "core/fail.hpp"
#include "templates/trimul/backward/op.hpp"
#include "templates/trimul/checks/checks.hpp"
#include "templates/trimul/checks/unfused.hpp"
#include "templates/trimul/plan/cuts.hpp"
#include "templates/trimul/plan/plan.hpp"
#include "templates/trimul/plan/space.hpp"

namespace hone::trimul_op {
namespace {

constexpr i64 kMaxPaddedPairs = i64{1} << 34;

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

/// The forward pass, which may save its planes for the backward pass.
class Forward : public Op {
 public:
  Forward(std::string name, std::string summary, std::vector<Suite> suites, bool saves)
      : Op(std::move(name), std::move(summary), Sizes::fields(saves), std::move(suites)),
        saves_(saves) {}

  Space space(const Problem& problem, const DeviceInfo& device) const override {
    return make_space(Sizes(problem, saves_), device);
  }

  Config default_config(const Problem& problem, const DeviceInfo& device) const override {
    return make_default_config(Sizes(problem, saves_), device);
  }

  Plan plan(const Problem& problem, const Config& config, const DeviceInfo& device) const override {
    return fused_plan(Sizes(problem, saves_), config, device);
  }

  std::vector<Check> checks(const Problem& problem) const override {
    return trimul_checks(Sizes(problem, saves_));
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

 private:
  bool saves_;
};

class Trimul final : public Forward {
 public:
  Trimul()
      : Forward("trimul", "AlphaFold's triangle multiplicative update", trimul_suites(), false) {
    const std::vector<OperandSpec> activations = Sizes::first_specs("y");
    const std::vector<std::string> options = {"direction", "accuracy", "gate", "residual",
                                              "workspace"};
    declare({.operands = joined(activations, Layer::weight_specs()),
             .options = options,
             .fixed = {{"packed", "no"}},
             .samples = "batch"});
    declare({.operands = joined(activations, {Layer::packed_spec(Role::in)}),
             .options = joined(options, {"hidden"}),
             .suffix = "_packed",
             .fixed = {{"packed", "yes"}},
             .samples = "batch"});
  }

  void validate(const Problem& problem) const override {
    const Sizes sizes(problem);
    if (sizes.padded_pairs() > kMaxPaddedPairs)
      reject("trimul: batch={} and n={} make over 2^34 pairs. Split the batch", sizes.batch,
             sizes.n);
    if (!Cuts::of(sizes, kWarpRows, false)) {
      reject("trimul: the workspace limit is {} bytes, and batch={} with n={} needs at least {}",
             sizes.workspace_limit, sizes.batch, sizes.n,
             Cuts::finest(sizes).workspace_bytes(sizes, kWarpRows, false));
    }
  }

  std::vector<Baseline> baselines(const Problem& problem) const override {
    const Sizes sizes(problem);
    if (sizes.is_packed) return {};
    return {{"unfused", unfused_plan(sizes, DType::f32, sizes.type)}};
  }
};

class Saving final : public Forward {
 public:
  Saving()
      : Forward("trimul_saving", "TriMul, which also saves a, b and t for trimul_backward",
                training_suites(""), true) {
    declare({joined(joined(Sizes::first_specs("y"), Layer::weight_specs()),
                    Sizes::saved_specs(Role::out)),
             {"direction", "accuracy", "gate", "residual"}});
  }

  void validate(const Problem& problem) const override {
    Sizes(problem, true).validate_for_training();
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
  registry.add(std::make_unique<Saving>());
  registry.add(make_backward_op());
}

}  // namespace hone::trimul_op
