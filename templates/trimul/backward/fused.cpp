#include "templates/trimul/backward/fused.hpp"

#include "core/config.hpp"
#include "hone/op/steps.hpp"
#include "templates/trimul/backward/kernels/layout.hpp"
#include "templates/trimul/backward/operands.hpp"
#include "templates/trimul/plan/contraction.hpp"
#include "templates/trimul/plan/maps.hpp"
#include "templates/trimul/plan/plan.hpp"

namespace hone::trimul_op {
namespace {

constexpr int kFewestSlots = 2;

StreamLayout back_stream(const Form& form, const Config& config) {
  return {integer(config, "BACK_CONSUMERS"), integer(config, "BACK_STAGES"),
          FoldedRows{form.dim, form.hidden}.pitch(), integer(config, "BACK_STAGING")};
}

StreamLayout front_stream(const Form& form, const Config& config) {
  return {integer(config, "FRONT_CONSUMERS"), integer(config, "FRONT_STAGES"), form.dim,
          integer(config, "FRONT_STAGING"),
          integer(config, "FRONT_HELD") * form.dim * kSwizzleBytes};
}

class FusedBackwardPlanner {
 public:
  FusedBackwardPlanner(const Sizes& sizes, const Config& config, const DeviceInfo& device)
      : sizes_(sizes),
        config_(config),
        device_(device),
        dim_(sizes.form.dim),
        hidden_(sizes.form.hidden),
        pairs_(sizes.padded_pairs()),
        channels_{dim_, hidden_},
        rows_{dim_, hidden_},
        planes_(plan_.reserve("gradients", channel_bytes(channels_.channels()))),
        scales_(plan_.reserve("scales of x", 4 * sizes.pairs())),
        folded_(plan_.reserve("folded weights", i64{2} * rows_.count() * rows_.pitch())),
        biases_(plan_.reserve("folded biases", i64{4} * rows_.count())) {}

  Plan build() && {
    if (!sizes_.saves) recompute_planes();
    add_fold();
    add_back();
    // The contractions and the front overwrite what these two read.
    const Splits of_output = add_sums(channels_.projection(), dim_, channels_.normed_t(), hidden_);
    const Splits of_gate = add_sums(channels_.gate(), dim_, channels_.normed_x(), dim_);
    add_contractions();
    add_front();
    const Splits of_sides = add_sums(channels_.side(0), 4 * hidden_, channels_.normed_x(), dim_);
    add_unfold({of_sides, of_gate, of_output});
    return std::move(plan_);
  }

 private:
  /// As in unfold.cuh.
  struct Splits {
    Ref sums;
    int count;
  };

  i64 channel_bytes(int channels) const { return 2 * pairs_ * channels; }

  void recompute_planes() {
    saved_ = plan_.reserve("a, b and t", channel_bytes(3 * hidden_));
    units_ = plan_.reserve("units", i64{12} * sizes_.batch * hidden_);
    plan_.append(planes_plan(sizes_, device_),
                 joined(operands_from(0, kSavedPlanes.operand), {saved_, units_}));
  }

  Launch launch(const std::string& file, const std::string& entry, Config constants) const {
    constants.insert({{"DIM", dim_}, {"HIDDEN", hidden_}});
    return {.kernel = {template_sources(), "trimul/backward/kernels/" + file + ".cuh",
                       "hone::trimul_op::trimul_" + entry, std::move(constants)},
            .dependent = true};
  }

  Launch layers_launch(const std::string& file, const std::string& entry, Dim3 grid,
                       int threads) const {
    Launch made = launch(
        file, entry,
        {{"WEIGHT", type_constant(sizes_.weight_type)}, {"NORM", type_constant(sizes_.norm_type)}});
    made.grid = grid;
    made.block = {threads};
    return made;
  }

  /// Each member takes 8 bytes.
  static void pass_struct(Launch& launch, const std::vector<KernelArgument>& members) {
    StructArgument& added = launch.structs.emplace_back(StructArgument{launch.arguments.size()});
    for (const KernelArgument& member : members) {
      added.offsets.push_back(8 * static_cast<int>(added.offsets.size()));
      launch.arguments.push_back(member);
    }
  }

  static void pass_layers(Launch& launch, int first_operand) {
    const std::vector<Ref> arrays = operands_from(first_operand, kEpsilon);
    pass_struct(launch, {arrays.begin(), arrays.end()});
  }

  /// The back or the front: parameters that start with `prefix` are its constants.
  Launch streaming_launch(const std::string& name, const std::string& prefix, Config constants,
                          std::vector<KernelArgument> arguments) const {
    constants.merge(stage_constants(config_, prefix));
    constants.insert({{"TYPE", type_constant(sizes_.type)}, {"CLUSTER", 1}});
    const int consumers = integer(constants, "CONSUMERS");
    Launch made = launch(name, name + "_gradient", std::move(constants));
    made.grid = {ceil_div(pairs_ / kWarpgroupRows, consumers)};
    made.block = {i64{consumers + 1} * kWarpgroupThreads};
    made.shared_bytes = kTileMemoryBytes + kBarrierMemoryBytes;
    made.arguments = joined(std::move(arguments), {sizes_.batch, sizes_.n});
    made.persistent = true;
    return made;
  }

  TensorMap map_to(Use use) const { return planes_map(planes_, pairs_, channels_.channels(), use); }
  TensorMap rows(Ref base) const {
    return rows_map(sizes_, base, sizes_.batch, sizes_.n, sizes_.n);
  }

  TensorMap weights_map() const {
    return {
        folded_,          DType::bf16,  {rows_.pitch(), rows_.count()}, {i64{2} * rows_.pitch()},
        {kPanel, kPanel}, kSwizzleBytes};
  }

  void add_fold() {
    Launch fold = layers_launch("fold", "fold", {rows_.count() * 32 / kFoldThreads}, kFoldThreads);
    fold.arguments = {folded_, biases_};
    pass_layers(fold, kFirstWeight);
    fold.dependent = false;
    plan_.add("fold", std::move(fold));
  }

  void add_back() {
    const Ref units_of_t = units_ + i64{8} * sizes_.batch * hidden_;
    plan_.add("back",
              streaming_launch("back", "BACK_", {},
                               {map_to(Use::store), scales_, rows(kX), rows(kDy),
                                planes_map(saved_, pairs_, 3 * hidden_, Use::load), units_of_t,
                                weights_map(), biases_, ScalarOperand{kFirstWeight + kEpsilon}}));
  }

  void add_contractions() {
    const auto at = [&](int channel) { return planes_ + channel_bytes(channel); };
    const Ref scratch = plan_.reserve("gemm scratch", kGemmScratchBytes);
    for (Gemm& product : side_gradients(
             sizes_, DType::bf16, sizes_.pitch(), {at(channels_.side(0)), at(channels_.side(1))},
             {saved_, saved_ + channel_bytes(hidden_)}, at(channels_.t()))) {
      product.scratch = scratch;
      product.scratch_bytes = kGemmScratchBytes;
      plan_.add("contraction", contraction(product, config_));
    }
  }

  void add_front() {
    plan_.add("front",
              streaming_launch("front", "FRONT_",
                               {{"MASK", type_constant(sizes_.mask_type)},
                                {"RESIDUAL", sizes_.is_residual ? 1 : 0}},
                               {rows(kDx), map_to(Use::store), map_to(Use::load), rows(kDy), kMask,
                                scales_, units_, weights_map(), biases_}));
  }

  Splits add_sums(int first_row, int rows, int first_column, int columns) {
    // With fewer, writing a split's sums would take longer than making them.
    constexpr int kFewestKTiles = 8;
    const int consumers = rows % (2 * kWarpgroupRows) == 0 ? 2 : 1;
    const int row_tiles = rows / (consumers * kWarpgroupRows);
    const auto k_tiles = static_cast<int>(pairs_ / kTileK);
    const int splits = std::max(std::min(device_.sm_count / row_tiles, k_tiles / kFewestKTiles), 1);
    const Ref sums = plan_.reserve("sums", i64{4} * splits * rows * columns);
    Launch made = launch(
        "weight_sums", "weight_sums",
        {{"CONSUMERS", consumers}, {"COLUMNS", columns}, {"RUN", integer(config_, "SUMS_RUN")}});
    made.grid = {i64{splits} * row_tiles};
    made.block = {i64{consumers + 1} * kWarpgroupThreads};
    made.shared_bytes = kTileMemoryBytes + kBarrierMemoryBytes;
    made.arguments = {sums, map_to(Use::load), first_row, rows, first_column, k_tiles};
    plan_.add("weights", std::move(made));
    return {sums, splits};
  }

  void add_unfold(const std::array<Splits, 3>& products) {
    const Ref shares = plan_.reserve("shares", i64{8} * rows_.count() * rows_.pitch());
    Launch unfold = layers_launch("unfold", "unfold", {rows_.count()}, kFoldThreads);
    pass_layers(unfold, kFirstGradient);
    unfold.arguments.emplace_back(shares);
    pass_layers(unfold, kFirstWeight);
    for (const Splits& splits : products) pass_struct(unfold, {splits.sums, splits.count});
    plan_.add("fold", std::move(unfold));

    Launch norms =
        layers_launch("unfold", "norm_gradients", {(dim_ + hidden_) / 32, 2}, kNormGradientThreads);
    pass_layers(norms, kFirstGradient);
    norms.arguments.emplace_back(shares);
    plan_.add("fold", std::move(norms));
  }

  const Sizes& sizes_;
  const Config& config_;
  const DeviceInfo& device_;
  int dim_;
  int hidden_;
  i64 pairs_;
  GradientPlanes channels_;
  FoldedRows rows_;
  Plan plan_;
  Ref planes_, scales_, folded_, biases_;
  Ref saved_ = kGivenPlanes;
  Ref units_ = kGivenUnits;
};

}  // namespace

bool has_fused_backward(const Sizes& sizes, const DeviceInfo& device) {
  const Form& form = sizes.form;
  const auto fits = [](int width) { return width % kPanel == 0 && width <= kMostFusedWidth; };
  return device.has_wgmma() && form.gates_after && form.parts == 1 && sizes.type != DType::f16 &&
         fits(form.dim) && fits(form.hidden);
}

Space fused_backward_space(const Sizes& sizes, const DeviceInfo& device) {
  const Form form = sizes.form;
  // A third consumer leaves each thread 160 registers.
  std::vector<Value> consumers = {2};
  if (std::max(form.dim, form.hidden) <= 128) consumers.emplace_back(3);
  Space space{
      {{"FRONT_HELD", "front", "tiles of the normalised x that a consumer has room for", {1, 2}},
       {"SUMS_RUN", "weights", "neighbouring k-tiles that a split takes in a row", {1, 2, 4}}},
      {{"the back fits in shared memory",
        [=](const Config& c) { return back_stream(form, c).slots() >= kFewestSlots; }},
       {"the front fits in shared memory",
        [=](const Config& c) { return front_stream(form, c).slots() >= kFewestSlots; }}}};
  for (const auto& [prefix, stage] :
       {std::pair<std::string, std::string>("BACK_", "back"), {"FRONT_", "front"}}) {
    space.parameters.insert(
        space.parameters.end(),
        {{prefix + "CONSUMERS", stage, "warpgroups that each own a tile of 64 pairs", consumers},
         {prefix + "STAGES", stage, "chunks in the ring of weights", {2, 3, 4}},
         {prefix + "STAGING", stage, "tiles in which a consumer's output waits", {2, 3, 4}}});
  }
  add_contraction_space(space, true, device);
  return space;
}

Config fused_backward_default(const Sizes& sizes, const DeviceInfo& device) {
  Config config = {{"BACK_CONSUMERS", 2},
                   {"BACK_STAGES", 3},
                   {"BACK_STAGING", 2},
                   {"FRONT_CONSUMERS", 2},
                   {"FRONT_STAGES", 3},
                   {"FRONT_STAGING", 2},
                   {"FRONT_HELD", sizes.form.dim <= 128 ? 2 : 1},
                   {"SUMS_RUN", 2}};
  config.merge(default_contraction(true, device));
  return config;
}

Plan fused_backward_plan(const Sizes& sizes, const Config& config, const DeviceInfo& device) {
  return FusedBackwardPlanner(sizes, config, device).build();
}

}  // namespace hone::trimul_op
