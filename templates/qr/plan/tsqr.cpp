#include "templates/qr/plan/tsqr.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace hone::qr_op {
namespace {

// With this many blocks a launch is bound by its work, and not by the time that one block takes.
constexpr int kManyBlocks = 256;
constexpr int kSchedulers = 4;

int width_class(int columns) {
  return std::max(static_cast<int>(std::bit_ceil(static_cast<unsigned>(columns))), kHeldColumns);
}

View stack_of(const View& panel, Ref data, int leaves) {
  return {data, panel.type, panel.batch, (leaves + 1) * panel.columns, panel.columns};
}

}  // namespace

Tsqr::Tsqr(Plan& plan, const BlockedSettings& settings, const View& largest)
    : plan_(plan),
      settings_(settings),
      largest_(largest),
      width_(width_class(largest.columns)),
      root_(reserve(0)) {
  for (int leaves = leaves_for(largest.rows); leaves > 0;
       leaves = leaves_for(stack_of(largest, {}, leaves).rows))
    levels_.push_back(reserve(leaves));
  if (settings.tries_cholesky && CholeskyQr::suits(largest))
    cholesky_.emplace(plan, settings, largest);
}

// More rows never give fewer leaves, nor a larger batch more. So the largest panel's workspace
// serves all.
int Tsqr::leaves_for(int rows) const {
  const int in_sm = most_panel_warps(size_of(largest_.type));
  const int most_rows = most_node_rows(std::min(settings_.warps, in_sm), width_);
  const auto least = static_cast<int>(ceil_div(rows, most_rows));
  if (least == 1) return 0;
  // Two blocks then share an SM, and one works while the other waits.
  if (least >= kManyBlocks)
    return std::max(least, static_cast<int>(ceil_div(rows, most_node_rows(in_sm / 2, width_))));
  // A block's time grows with its rows, so where two levels are enough they get about as many each.
  const int balanced = static_cast<int>(std::sqrt(rows / width_));
  return std::max(least, std::min({balanced, most_rows / largest_.columns - 1,
                                   static_cast<int>(kManyBlocks / largest_.batch)}));
}

Tsqr::Level Tsqr::reserve(int leaves) {
  const i64 lines = largest_.batch * std::max(leaves, 1) * largest_.columns;
  const Ref grams =
      plan_.reserve("V'V of nodes", lines * largest_.columns * size_of(largest_.type));
  const Ref pivots = plan_.reserve("pivot rows", lines * size_of(DType::i32));
  return {leaves > 0 ? stack_of(largest_, {}, leaves).reserved(plan_, "stack").data : grams, grams,
          pivots};
}

View Tsqr::gram(int width) const {
  return {root_.grams, largest_.type, largest_.batch, width, width};
}

Launch Tsqr::panel_step(const View& panel, const std::optional<Unscaled>& source, const View& r,
                        const View& tau, const Level& level, int leaves, bool forms_q) const {
  const i64 rows = leaves > 0 ? ceil_div(panel.rows - panel.columns, leaves) : panel.rows;
  const i64 blocks = panel.batch * std::max(leaves, 1);
  // Every warp repeats the work on the reflector, so there are few, unless schedulers would be
  // idle. Each shape of a block is a kernel of its own, so they go in steps.
  const i64 needed = ceil_div(rows, most_node_rows(1, width_));
  const int warps = static_cast<int>(
      blocks >= kManyBlocks && needed <= 2 ? needed : round_up(needed, kSchedulers));
  const i64 held = round_up(ceil_div(rows * kMostHeldRows, most_node_rows(warps, width_)), 4);
  Launch launch = settings_.launch(
      "panel.cuh", "qr_panel", blocks, 32 * warps,
      (source ? source->a : panel)
          .among(panel.among({}, {}),
                 {source ? source->sizes : level.pivots, source ? 1 : 0, r.data,
                  static_cast<int>(r.leading), r.matrix_stride, level.grams, level.pivots, tau.data,
                  tau.matrix_stride, panel.rows, panel.columns, leaves, forms_q ? 1 : 0,
                  is_done_.value_or(level.pivots), is_done_ ? 1 : 0}),
      {{"WIDTH", width_}, {"WARPS", warps}, {"HELD_ROWS", held}, {"ROOT", leaves == 0 ? 1 : 0}});
  launch.shared_bytes = panel_shared_bytes(warps, width_, size_of(panel.type));
  return launch;
}

Launch Tsqr::expand_step(const View& panel, const Level& level, int leaves) const {
  return settings_.launch(
      "expand.cuh", "qr_expand", panel.batch * std::max(leaves, 1), kBlockedThreads,
      panel.among({}, {level.stack, stack_of(panel, {}, leaves).matrix_stride, level.grams,
                       level.pivots, panel.rows, panel.columns, leaves,
                       is_done_.value_or(level.pivots), is_done_ ? 1 : 0}),
      {{"WIDTH", width_}});
}

void Tsqr::factor(const View& panel, const View& r, const View& tau, PanelResult result,
                  const std::optional<Unscaled>& source) {
  is_done_.reset();
  if (cholesky_ && !source && CholeskyQr::suits(panel))
    is_done_ = cholesky_->try_to_factor(panel, r, tau, root_.grams, result);
  std::vector<Launch> way_down;
  View current = panel;
  std::optional<Unscaled> input = source;
  while (const int leaves = leaves_for(current.rows)) {
    const Level& level = levels_.at(way_down.size());
    const View stack = stack_of(current, level.stack, leaves);
    plan_.add("panel", panel_step(current, input, stack, tau, level, leaves));
    way_down.push_back(expand_step(current, level, leaves));
    current = stack;
    input.reset();
  }
  plan_.add("panel", panel_step(current, input, r, tau, root_, 0, result == PanelResult::q));
  if (result == PanelResult::nothing) return;
  if (result == PanelResult::q) way_down.push_back(expand_step(current, root_, 0));
  for (; !way_down.empty(); way_down.pop_back()) plan_.add("panel", way_down.back());
}

}  // namespace hone::qr_op
