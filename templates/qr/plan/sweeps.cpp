#include "templates/qr/plan/sweeps.hpp"

#include <algorithm>

#include "core/config.hpp"
#include "hone/op/steps.hpp"
#include "templates/qr/plan/updater.hpp"

namespace hone::qr_op {

/// One plan for the factors in `h` and `tau`.
class Sweeps::Builder {
 public:
  /// Without a `tau` it keeps one in the workspace. Updates reach up to `columns` columns.
  Builder(Plan& plan, const Sweeps& sweeps, const View& h, std::optional<Ref> tau, int columns)
      : plan_(plan),
        h_(h),
        k_(std::min(h.rows, h.columns)),
        width_(k_ <= kSweepWidth && is_in_workspace(h)
                   ? kSweepWidth
                   : std::clamp(room_for_v(h) / 4 * 4, 4, kSweepWidth)),
        block_(std::clamp(room_for_v(h) / width_ * width_, width_, sweeps.block_)),
        parts_(static_cast<int>(
            std::min(ceil_div(sweeps.blocks_to_fill_, h.batch), ceil_div(h.rows, kSweepThreads)))),
        tau_(tau ? *tau : plan.reserve("tau", h.batch * k_ * size_of(h.type))),
        columns_(columns) {}

  void factor(const View& a) {
    const i64 count = h_.batch * h_.columns;
    const Ref sizes = plan_.reserve("column sizes", count * size_of(h_.type));
    sums_ = plan_.reserve("sums", 2 * sums_bytes());
    plan_.add("scale", clear_step(sizes, count));
    over_bands("qr_column_sizes", a.among({sizes}, {h_.rows, h_.columns, parts_}));
    scale(sizes, a, -1);
    // Within a block each panel updates only the block. The rest then gets all of it in one sweep.
    for (int first = 0; first < k_; first += block_) {
      const int end = std::min(first + block_, k_);
      for (int at = first; at < end; at += width_) {
        const int width = std::min(width_, end - at);
        for (int j = 0; j <= width; ++j) plan_.add("panel", column_step(at, width, j));
        update(at, width, h_.from(at, at + width, end));
      }
      update(first, end - first, h_.from(first, end, h_.columns));
    }
    scale(sizes, h_, 1);
  }

  void form(const View& q) { updater().form(q); }

 private:
  /// In columns. V is copied out, and with H beside it the workspace must stay under 1.5 A.
  static int room_for_v(const View& h) {
    return std::min(h.rows, h.columns) / (is_in_workspace(h) ? 6 : 1);
  }

  static bool is_in_workspace(const View& h) { return h.data.operand == Ref::kWorkspace; }

  /// A single panel needs none, nor its workspace.
  Updater& updater() {
    if (!updater_)
      updater_.emplace(plan_, h_.block(0, 0, h_.rows, k_), tau_, h_.type, block_, columns_);
    return *updater_;
  }

  void update(int first, int width, const View& target) {
    if (target.columns > 0) updater().apply_transposed(first, width, target);
  }

  i64 sums_bytes() const { return h_.batch * (parts_ + 1) * kSweepWidth * size_of(DType::f64); }

  void over_bands(const char* entry, std::vector<KernelArgument> arguments) {
    plan_.add("scale", Launch{.kernel = {template_sources(), "qr/kernels/column_scales.cuh",
                                         qr_entry(entry)},
                              .grid = {h_.batch * parts_ * ceil_div(h_.columns, kSide)},
                              .block = {kSweepThreads},
                              .arguments = std::move(arguments)});
  }

  void scale(Ref sizes, const View& from, int sign) {
    over_bands("qr_scale_columns",
               from.among(h_.among({sizes}, {}), {h_.rows, h_.columns, parts_, sign}));
  }

  Launch column_step(int at, int width, int j) const {
    const View panel = h_.from(at, at, at + width);
    const Ref next = sums_ + j % 2 * sums_bytes();
    const Ref last = sums_ + (j + 1) % 2 * sums_bytes();
    return {.kernel = {template_sources(), "qr/kernels/tall_panel.cuh", qr_entry("qr_tall_step")},
            .grid = {h_.batch * parts_},
            .block = {kSweepThreads},
            .arguments = panel.among({}, {tau_ + i64{at} * size_of(h_.type), i64{k_}, next, last,
                                          panel.rows, width, parts_, j})};
  }

  Plan& plan_;
  View h_;
  int k_;
  int width_;
  int block_;
  int parts_;  ///< Blocks that share a matrix's rows.
  Ref tau_;
  int columns_;
  Ref sums_;
  std::optional<Updater> updater_;
};

Space Sweeps::space() {
  return {
      {{"BLOCK", "", "the most reflectors that are applied together", {8, 16, 32, 64, kMaxBlock}},
       {"WAVES", "", "blocks for each SM in a panel's steps", {1, 2, 4, 8}}}};
}

Config Sweeps::default_config() { return {{"BLOCK", 64}, {"WAVES", 4}}; }

Sweeps::Sweeps(const Config& config, const DeviceInfo& device)
    : block_(integer(config, "BLOCK")),
      blocks_to_fill_(i64{device.sm_count} * integer(config, "WAVES")) {}

Plan Sweeps::geqrf(const View& h, Ref tau, const View& a) const {
  Plan plan;
  Builder(plan, *this, h, tau, h.columns).factor(a);
  return plan;
}

Plan Sweeps::orgqr(const View& q, const View& h, Ref tau) const {
  Plan plan;
  Builder(plan, *this, h, tau, q.columns).form(q);
  return plan;
}

// The factors go wherever there is room for them already: in R if that is as tall as A, else in Q.
Plan Sweeps::qr(const std::optional<View>& q, const View& r, const View& a) const {
  Plan plan;
  if (a.columns == 0) {
    plan.add("update", identity_step(*q));
    return plan;
  }
  const View like_a{{}, a.type, a.batch, a.rows, a.columns, a.column_major};
  const View h = r.rows == a.rows ? r : q ? *q : like_a.reserved(plan, "H");
  Builder builder(plan, *this, h, std::nullopt, std::max(a.columns, q ? q->columns : 0));
  builder.factor(a);
  const bool is_in_r = h.data == r.data;
  if (q && is_in_r) builder.form(*q);
  plan.add("scale", copy_step(r, h, Part::upper));
  if (q && !is_in_r) builder.form(*q);
  return plan;
}

}  // namespace hone::qr_op
