#include "templates/pair/plan/plans.hpp"

#include <cmath>

#include "templates/pair/plan/attention.hpp"
#include "templates/pair/plan/projections.hpp"

namespace hone::pair_op {
namespace {

/// Each takes three launches.
constexpr i64 kMostStrips = 64;

/// What a layer keeps for all its strips.
struct WholeBuffers {
  Ref packed;
  Ref bias;
  LogitTiles tiles;

  static WholeBuffers reserve(Plan& plan, const Update& update, const RowGroups& groups) {
    return {plan.reserve("weights", packed_bytes(update.layer)),
            plan.reserve("bias", update.layer.pairs * update.attention.heads * size_of(DType::f32)),
            LogitTiles::reserve(plan, update.attention, groups)};
  }
};

/// Of q, k and v for up to `rows` rows.
i64 planes_bytes(const Update& update, i64 rows) {
  const Attention& attention = update.attention;
  return round_up(std::min(rows, attention.rows()) * attention.n * 3 * update.layer.heads_bytes(),
                  Plan::kWorkspaceAlignment);
}

/// For the fewest strips that fit beside what the plan has reserved.
i64 groups_per_strip(const Plan& plan, const Update& update, const RowGroups& groups) {
  for (i64 strips = 1;; ++strips) {
    const i64 each = ceil_div(groups.count(), strips);
    if (update.workspace_limit == 0 || strips == kMostStrips ||
        plan.workspace_bytes() + planes_bytes(update, each * groups.rows) <= update.workspace_limit)
      return each;
  }
}

}  // namespace

Plan attention_plan(const Attention& attention, const Config& config, const DeviceInfo& device) {
  Plan plan;
  const RowGroups groups = RowGroups::of(attention, config);
  const Strip strip = narrowed_operands(plan, attention, groups);
  const LogitTiles tiles = LogitTiles::reserve(plan, attention, groups);
  plan.add("bias", pack_bias_launch(attention, groups, tiles,
                                    {core::kBias, attention.bias_type, core::kMask}));
  plan.add("attention",
           attention_launch(attention, config, strip, tiles, ScalarOperand{core::kScale}, device));
  return plan;
}

Plan update_plan(const Update& update, const Config& config, const DeviceInfo& device) {
  const Attention& attention = update.attention;
  const int n = attention.n;
  const RowGroups groups = RowGroups::of(attention, config);
  Plan plan;
  const WholeBuffers whole = WholeBuffers::reserve(plan, update, groups);
  const i64 step = groups_per_strip(plan, update, groups);
  const Ref planes = plan.reserve("q, k and v", planes_bytes(update, step * groups.rows));
  const Projector projector{update.layer, config, device, whole.packed};
  projector.add_pack(plan);

  // Every row needs the bias of all the pairs, so with several strips that comes first.
  const bool is_whole = step == groups.count();
  plan.add("front", projector.front(is_whole ? Projections::both : Projections::bias, planes,
                                    whole.bias, {update.layer.pairs, n, 0, update.is_ending}));
  Launch pack_bias =
      pack_bias_launch(attention, groups, whole.tiles,
                       {whole.bias, DType::f32, kMask, update.transposes_bias, update.is_ending});
  pack_bias.dependent = device.has_tma();
  plan.add("bias", std::move(pack_bias));

  const i64 heads_bytes = i64{n} * update.layer.heads_bytes();
  const auto scale = static_cast<float>(1 / std::sqrt(update.layer.head_width));
  for (i64 first = 0; first < groups.count(); first += step) {
    const i64 end = std::min(first + step, groups.count());
    const i64 first_row = groups.first_row(first);
    const PairRange range{(groups.first_row(end) - first_row) * n, n, first_row, update.is_ending};
    if (!is_whole)
      plan.add("front", projector.front(Projections::heads, planes, whole.bias, range));
    const Strip strip{
        planes, planes,     planes + heads_bytes, planes + 2 * heads_bytes, 3 * attention.heads,
        first,  end - first};
    plan.add("attention", attention_launch(attention, config, strip, whole.tiles, scale, device));
    plan.add("mlp", projector.mlp(planes, range));
  }
  return plan;
}

Plan transition_plan(const Layer& layer, const Config& config, const DeviceInfo& device) {
  Plan plan;
  const Projector projector{layer, config, device, plan.reserve("weights", packed_bytes(layer))};
  projector.add_pack(plan);
  // It reads no planes.
  plan.add("mlp", projector.mlp(projector.packed, {layer.pairs}));
  return plan;
}

i64 least_workspace(const Update& update) {
  i64 least = 0;
  for (int rows = 1; rows <= kMostGroupRows; ++rows) {
    const RowGroups groups{update.attention.batch, update.attention.n, rows};
    Plan plan;
    WholeBuffers::reserve(plan, update, groups);
    least = std::max(least, plan.workspace_bytes() +
                                planes_bytes(update, ceil_div(groups.count(), kMostStrips) * rows));
  }
  return least;
}

}  // namespace hone::pair_op
