#include "templates/trimul/fused.hpp"

#include "core/config.hpp"
#include "hone/op/steps.hpp"

namespace hone::trimul_op {
namespace {

// Enough for cuBLAS's Hopper kernels. More would serve only to split k, which never pays here.
constexpr i64 kGemmScratchBytes = 1 << 20;

class FusedPlanner {
 public:
  FusedPlanner(const Sizes& sizes, const Config& config, const DeviceInfo& device)
      : sizes_(sizes),
        config_(config),
        device_(device),
        front_(front_layout(sizes, config)),
        back_(back_layout(sizes, config)),
        side_(padded_side(sizes.n)),
        plane_type_(text(config, "PLANES") == "f16" ? DType::f16 : DType::bf16) {
    front_weights_ = plan_.reserve("front weights", front_.stream().bytes());
    front_biases_ = plan_.reserve("front biases", front_.stream().rows() * i64{sizeof(float)});
    back_weights_ = plan_.reserve("back weights", back_.stream().bytes());
    ranges_ = plan_.reserve("ranges", sizeof(Ranges));
    sides_ = plan_.reserve("a and b", 2 * stack_bytes() * sizes.batch);
    t_ = plan_.reserve("t", stack_bytes() * sizes.batch);
    gates_ = plan_.reserve("gates", padded_pairs() * back_.padded_hidden() * 2);
  }

  Plan build() && {
    plan_.add("pack", pack());
    plan_.add("front", front());
    plan_.add("contraction", contraction());
    plan_.add("back", back());
    return std::move(plan_);
  }

 private:
  i64 padded_pairs() const { return side_ * side_ * sizes_.batch; }
  i64 plane_bytes() const { return side_ * side_ * size_of(plane_type_); }
  i64 stack_bytes() const { return plane_bytes() * sizes_.hidden; }

  Kernel kernel(const std::string& name, Config constants) const {
    constants.insert({{"DIM", sizes_.dim}, {"HIDDEN", sizes_.hidden}});
    return {template_sources(), "trimul/" + name + ".cuh", "hone::trimul_op::trimul_" + name,
            std::move(constants)};
  }

  /// The front or the back: parameters that start with `prefix` are its constants.
  Launch tiled_launch(const std::string& name, const std::string& prefix, int stages) const {
    Config constants = {{"PLANE", config_.at("PLANES")}};
    for (const auto& [parameter, value] : config_) {
      if (parameter.starts_with(prefix)) constants[parameter.substr(prefix.size())] = value;
    }
    constants["STAGES"] = stages;
    const int groups = integer(constants, "GROUPS");
    return {.kernel = kernel(name, std::move(constants)),
            .grid = {ceil_div(padded_pairs() / kGroupRows, groups)},
            .block = {i64{groups} * kGroupThreads},
            .persistent = true,
            .dependent = device_.has_tma()};
  }

  KernelArgument planes(Ref base, i64 stacks, int channels, std::string_view pipeline) const {
    if (text(config_, pipeline) == "cp_async") return base;
    return TensorMap{.base = base,
                     .type = plane_type_,
                     .extents = {side_ * side_, sizes_.hidden, stacks},
                     .stride_bytes = {plane_bytes(), stack_bytes()},
                     .box = {kGroupRows, channels, 1},
                     .swizzle_bytes = kSlabRowBytes};
  }

  Launch pack() const {
    const int rows = front_.stream().rows() + back_.stream().rows();
    return {.kernel = kernel(
                "pack", {{"FRONT_CHUNK", front_.chunk_rows}, {"BACK_CHUNK", back_.chunk_rows}}),
            .grid = {rows / (kPackThreads / 32) + kMaskParts},
            .block = {kPackThreads},
            .arguments = {front_weights_, front_biases_, back_weights_, ranges_, kMask, kNormWeight,
                          kNormBias, kLeftProj, kRightProj, kLeftGate, kRightGate, kOutGate, kToOut,
                          sizes_.pairs()}};
  }

  Launch front() const {
    Launch launch = tiled_launch("front", "FRONT_", front_.stream().stages());
    const KernelArgument sides =
        planes(sides_, i64{2} * sizes_.batch, front_.chunk_channels(), "FRONT_PIPELINE");
    launch.shared_bytes = front_.shared_bytes();
    launch.arguments = {sides,         gates_,  kX,           kMask,   front_weights_,
                        front_biases_, ranges_, sizes_.batch, sizes_.n};
    return launch;
  }

  Gemm contraction() {
    Gemm gemm = sizes_.contraction(t_, sides_, sides_ + stack_bytes() * sizes_.batch, plane_type_,
                                   side_, i64{sizes_.batch} * sizes_.hidden);
    gemm.alpha = 1.0 / sizes_.n;
    gemm.algorithm = integer(config_, "GEMM_ALGORITHM");
    gemm.scratch = plan_.reserve("gemm scratch", kGemmScratchBytes);
    gemm.scratch_bytes = kGemmScratchBytes;
    return gemm;
  }

  Launch back() const {
    Launch launch = tiled_launch("back", "BACK_", back_.stream().stages());
    const KernelArgument t = planes(t_, sizes_.batch, sizes_.hidden, "BACK_PIPELINE");
    launch.shared_bytes = back_.shared_bytes();
    launch.arguments = {t,       kY,           gates_,  back_weights_, kOutNormWeight, kOutNormBias,
                        ranges_, sizes_.batch, sizes_.n};
    return launch;
  }

  const Sizes& sizes_;
  const Config& config_;
  const DeviceInfo& device_;
  FrontLayout front_;
  BackLayout back_;
  i64 side_;
  DType plane_type_;
  Plan plan_;
  Ref front_weights_, front_biases_, back_weights_, ranges_, sides_, t_, gates_;
};

}  // namespace

FrontLayout front_layout(const Sizes& sizes, const Config& config) {
  return {sizes.dim,
          sizes.hidden,
          integer(config, "FRONT_CHUNK"),
          integer(config, "FRONT_STAGES"),
          integer(config, "FRONT_GROUPS"),
          integer(config, "FRONT_STAGE_SLABS")};
}

BackLayout back_layout(const Sizes& sizes, const Config& config) {
  return {sizes.dim, sizes.hidden, integer(config, "BACK_CHUNK"), integer(config, "BACK_STAGES"),
          integer(config, "BACK_GROUPS")};
}

Plan fused_plan(const Sizes& sizes, const Config& config, const DeviceInfo& device) {
  return FusedPlanner(sizes, config, device).build();
}

}  // namespace hone::trimul_op
