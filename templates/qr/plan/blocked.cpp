#include "templates/qr/plan/blocked.hpp"

#include <algorithm>
#include <utility>

#include "core/config.hpp"
#include "templates/qr/plan/strips.hpp"
#include "templates/qr/plan/tsqr.hpp"
#include "templates/qr/plan/updater.hpp"

namespace hone::qr_op {
namespace {

Update update_of(const Config& config) {
  const Value& name = config.at("UPDATE");
  return name == Value("wgmma")    ? Update::wgmma
         : name == Value("cublas") ? Update::cublas
                                   : Update::mma;
}

View tau_of(const View& h, Ref data) {
  return {data, h.type, h.batch, 1, std::min(h.rows, h.columns)};
}

View columns_of(const View& view, int first, int end) { return view.from(0, first, end); }

/// A view for a nested plan, which has it as an operand.
View as_operand(View view, int operand) {
  view.data = Ref{operand};
  return view;
}

}  // namespace

/// The plan for one round. It factors the first columns, the head. Once the rows that remain fit
/// Strips, that takes the rest, the tail, so the time has no step at the limit of Strips.
class Blocked::Builder {
 public:
  Builder(const Blocked& method, const BlockedSettings& settings)
      : method_(method), settings_(settings) {}

  Plan take_plan() { return std::move(plan_); }

  void geqrf(const View& h, const View& tau, const View& a) {
    start(h, tau, h.columns);
    factor_head(a, PanelResult::v);
    if (has_tail()) {
      const View tail = tail_of(h);
      const View own_tau = tau_of(tail, {}).reserved(plan_, "tau of the tail");
      plan_.append(
          strips({.factors = true}).geqrf(as_operand(tail, 0), Ref{1}, as_operand(tail, 0)),
          {tail.data, own_tau.data});
      plan_.add("factor", copy_step(columns_of(tau, head_, tau.columns), own_tau));
    }
    finish_r(h.block(0, 0, tau.columns, h.columns), true);
  }

  void orgqr(const View& q, const View& h, const View& tau) {
    start(h, tau, q.columns);
    if (has_tail()) {
      const View own_tau = tau_of(tail_of(h), {}).reserved(plan_, "tau of the tail");
      plan_.add("pack", copy_step(own_tau, columns_of(tau, head_, tau.columns)));
      plan_.append(strips({.forms_q = true})
                       .orgqr(as_operand(tail_of(q), 0), as_operand(tail_of(h), 1), Ref{2}),
                   {tail_of(q).data, tail_of(h).data, own_tau.data});
    }
    form_head(q);
  }

  // The factors go wherever there is room for them already.
  void qr(const std::optional<View>& q, const View& r, const View& a) {
    const bool is_in_q = q && q->columns == a.columns;
    const View like_a{{}, a.type, a.batch, a.rows, a.columns, a.column_major};
    const View h = is_in_q ? *q : r.rows == a.rows ? r : like_a.reserved(plan_, "H");
    start(h, tau_of(h, {}).reserved(plan_, "tau"), std::max(a.columns, q ? q->columns : 0));
    if (is_one_panel() && (is_in_q || !q)) {
      factor_head(a, q ? PanelResult::q : PanelResult::nothing);
      finish_r(r, false);
      return;
    }
    if (a.columns > 0) factor_head(a, PanelResult::v);
    if (has_tail()) {
      const std::optional<View> own_q = q ? std::optional(as_operand(tail_of(*q), 0)) : q;
      plan_.append(strips({.factors = true, .forms_q = own_q.has_value()})
                       .qr(own_q, as_operand(tail_of(r), 1), as_operand(tail_of(h), 2)),
                   {tail_of(q.value_or(r)).data, tail_of(r).data, tail_of(h).data});
    }
    if (q && !is_in_q) form_head(*q);
    if (a.columns > 0) finish_r(r, false);
    if (is_in_q) form_head(*q);
  }

 private:
  void start(const View& h, const View& tau, int widest) {
    h_ = h;
    tau_ = tau;
    widest_ = widest;
    head_ = tau.columns;
    if (!settings_.has_tail) return;
    head_ = kPanelWidth;
    while (head_ < tau.columns && !Strips::can_hold(h.rows - head_, method_.device_))
      head_ += kPanelWidth;
    head_ = std::min(head_, tau.columns);
  }

  bool has_tail() const { return head_ < tau_.columns; }
  bool is_one_panel() const { return h_.columns <= std::min(h_.rows, kPanelWidth); }
  View tail_of(const View& view) const { return view.from(head_, head_, view.columns); }

  Strips strips(Strips::Work work) const {
    const View tail = tail_of(h_);
    return {tail.rows, Strips::default_config(tail, work, method_.device_), method_.keeps_rows_};
  }

  /// A single panel needs none, nor its workspace.
  Updater& updater() {
    if (!updater_) {
      updater_.emplace(plan_, settings_, View{{}, h_.type, h_.batch, h_.rows, widest_},
                       std::min(settings_.block, head_));
    }
    return *updater_;
  }

  void over_bands(const View& view, const char* entry, std::vector<KernelArgument> arguments) {
    constexpr int kLeastBandRows = 128;
    const i64 strips = view.batch * ceil_div(view.columns, 32);
    const i64 bands = std::min(ceil_div(i64{8} * settings_.sm_count, strips),
                               ceil_div(view.rows, kLeastBandRows));
    arguments.insert(arguments.end(), {view.rows, view.columns, static_cast<int>(bands)});
    plan_.add("scale", settings_.launch("column_scales.cuh", entry, strips * bands, kBlockedThreads,
                                        std::move(arguments)));
  }

  /// LAPACK applies its last reflectors one at a time, which keeps small rows accurate even if the
  /// large ones are linearly dependent. The panels from here on are refined to match that.
  int first_refined() const {
    constexpr int kUnblockedInLapack = 128;
    if (!method_.keeps_rows_ && h_.type == DType::f32) return head_;
    return static_cast<int>(round_up(std::max(tau_.columns - kUnblockedInLapack, 0), kPanelWidth));
  }

  void find_small_rows(Ref found, const View& a) {
    const i64 blocks =
        std::min(ceil_div(a.rows, kBlockedThreads), ceil_div(i64{8} * settings_.sm_count, a.batch));
    plan_.add(
        "scale",
        settings_.launch("small_rows.cuh", "qr_find_small_rows", a.batch * blocks, kBlockedThreads,
                         a.among({found, sizes_}, {a.rows, a.columns, static_cast<int>(blocks)})));
  }

  /// Leaves the panels' triangles of R in a place of their own, so that each V can be read as it
  /// is.
  void factor_head(const View& a, PanelResult result) {
    const int widest_panel = std::min(head_, kPanelWidth);
    sizes_ = plan_.reserve("column sizes, and which matrices have small rows",
                           a.batch * (a.columns + 1) * size_of(DType::i32));
    triangles_ = View{{}, a.type, a.batch, head_, widest_panel}.reserved(plan_, "triangles of R");
    Tsqr tsqr(plan_, settings_, columns_of(h_, 0, widest_panel));
    plan_.add("scale", clear_step(sizes_, a.batch * (a.columns + 1)));
    over_bands(a, "qr_column_sizes", a.among({sizes_}, {}));
    if (is_one_panel() && !settings_.tries_cholesky) {
      tsqr.factor(h_, triangles_, tau_, result, Tsqr::Unscaled{a, sizes_});
      return;
    }
    const int refined = first_refined();
    const Ref has_small_rows = sizes_ + a.batch * a.columns * size_of(DType::i32);
    if (refined < head_ && !is_one_panel()) find_small_rows(has_small_rows, a);
    over_bands(a, "qr_scale_columns", a.among(h_.among({sizes_}, {}), {}));
    // A panel updates only its own block. The rest then gets the whole block in one pass.
    for (int first = 0, end = 0; first < head_; first = end) {
      end = std::min(head_, first < refined ? std::min(first + settings_.block, refined)
                                            : first + kPanelWidth);
      const bool is_lone_panel = end - first <= kPanelWidth;
      for (int at = first; at < end; at += kPanelWidth) {
        const int width = std::min(kPanelWidth, end - at);
        const Updater::Block panel{h_.from(at, at, at + width), tsqr.gram(width),
                                   columns_of(tau_, at, at + width)};
        tsqr.factor(panel.v, triangles_.block(at, 0, width, width), panel.tau, result);
        const View rest = h_.from(at, at + width, is_lone_panel ? h_.columns : end);
        if (rest.columns == 0) continue;
        first < refined ? updater().apply_transposed(panel, rest)
                        : updater().apply_transposed_refined(panel, rest, has_small_rows);
      }
      if (!is_lone_panel && end < h_.columns)
        updater().apply_transposed(
            updater().gather(h_.from(first, first, end), columns_of(tau_, first, end)),
            h_.from(first, end, h_.columns));
    }
  }

  void finish_r(const View& r, bool keeps_v) {
    over_bands(r, "qr_finish_r",
               h_.among(r.among({sizes_}, {}), {triangles_.data, head_, keeps_v ? 1 : 0}));
  }

  /// From the last block back to the first, on the tail's Q if there is one. `q` may be H.
  void form_head(const View& q) {
    if (q.columns > head_ && !has_tail())
      plan_.add("update", identity_step(columns_of(q, head_, q.columns), head_));
    for (int end = head_; end > 0;) {
      const int first = (end - 1) / settings_.block * settings_.block;
      updater().form(q.from(first, first, q.columns), h_.from(first, first, end),
                     columns_of(tau_, first, end));
      end = first;
    }
  }

  const Blocked& method_;
  BlockedSettings settings_;
  Plan plan_;
  View h_{};
  View tau_{};
  View triangles_{};
  Ref sizes_;
  int widest_ = 0;
  int head_ = 0;
  std::optional<Updater> updater_;
};

Space Blocked::space(DType type, const DeviceInfo& device) {
  std::vector<Value> warps;
  for (int count = 4; count <= most_panel_warps(size_of(type)); count += 4)
    warps.emplace_back(count);
  std::vector<Value> tails = {"none"};
  if (type == DType::f32) tails.emplace_back("strips");
  std::vector<Value> updates = {"mma", "cublas"};
  if (type == DType::f32 && device.has_wgmma()) updates.emplace_back("wgmma");
  return {{{"BLOCK", "", "the most reflectors that are applied together", {32, 64, 128, 256}},
           {"TAIL", "", "what factors the last columns, once their rows fit it", tails},
           {"PANEL",
            "panel",
            "cholesky leaves only ill-conditioned panels to TSQR",
            {"cholesky", "tsqr"}},
           {"WARPS", "panel", "the most in a node of a panel's tree", warps},
           {"TILE_N", "update", "columns of a block's tile of a product by mma", {64, 128}},
           {"UPDATE", "update", "what multiplies for a whole block", updates}}};
}

// Beyond three warps for each scheduler, a node's time grows faster than the tree gets shallower.
Config Blocked::default_config(const View& a, const DeviceInfo& device) {
  const bool is_single = a.type == DType::f32;
  return {
      {"BLOCK",
       std::min(a.rows, a.columns) >= (is_single && device.has_wgmma() ? 768 : 3072) ? 256 : 128},
      {"TAIL", is_single ? "strips" : "none"},
      {"PANEL",
       a.columns > kPanelWidth / 2 && CholeskyQr::suits(a.type, device) ? "cholesky" : "tsqr"},
      {"WARPS", std::min(12, most_panel_warps(size_of(a.type)))},
      {"TILE_N", 128},
      {"UPDATE", !is_single           ? "cublas"
                 : device.has_wgmma() ? "wgmma"
                                      : "mma"}};
}

Blocked::Blocked(DType type, const Config& config, const DeviceInfo& device, bool keeps_rows)
    : settings_{.type = type,
                .block = integer(config, "BLOCK"),
                .warps = integer(config, "WARPS"),
                .tile_n = integer(config, "TILE_N"),
                .update = update_of(config),
                .has_tail = config.at("TAIL") == Value("strips"),
                .tries_cholesky = config.at("PANEL") == Value("cholesky"),
                .sm_count = device.sm_count},
      device_(device),
      keeps_rows_(keeps_rows) {}

// The workspace stays under 1.5 times the input. For that a batch takes turns, and if one matrix
// alone needs more, it gives up wide blocks, the split copy of V that wgmma needs, and at last its
// tail.
Plan Blocked::in_rounds(const View& input, const AddSteps& add_steps) const {
  constexpr i64 kSmallWorkspace = 12'000'000;
  const i64 allowed = std::max(kSmallWorkspace, input.elements() * size_of(input.type) * 3 / 2);
  BlockedSettings settings = settings_;
  const auto round = [&](i64 first, i64 count) {
    Builder builder(*this, settings);
    add_steps(builder, first, count);
    return builder.take_plan();
  };
  if (Plan whole = round(0, input.batch); whole.workspace_bytes() <= allowed) return whole;

  i64 each = 0;
  while ((each = round(0, 1).workspace_bytes()) > allowed) {
    if (settings.update == Update::wgmma && settings.block <= WarpgroupTiling::kTileSide) {
      settings.update = Update::mma;
    } else if (settings.block > kPanelWidth) {
      settings.block /= 2;
    } else if (std::exchange(settings.has_tail, false)) {
      settings.block = settings_.block;
      settings.update = settings_.update;
    } else {
      break;
    }
  }
  const i64 size = ceil_div(input.batch, ceil_div(input.batch, std::max<i64>(allowed / each, 1)));
  if (size == input.batch) return round(0, size);
  Plan plan;
  // A matrix needs no more in a batch than it does alone.
  const Ref workspace = plan.reserve("a round", size * each);
  for (i64 first = 0; first < input.batch; first += size) {
    plan.append_in(workspace, round(first, std::min(size, input.batch - first)),
                   {Ref{0}, Ref{1}, Ref{2}});
  }
  return plan;
}

Plan Blocked::geqrf(const View& h, Ref tau, const View& a) const {
  return in_rounds(a, [&](Builder& builder, i64 first, i64 count) {
    builder.geqrf(h.members(first, count), tau_of(h, tau).members(first, count),
                  a.members(first, count));
  });
}

Plan Blocked::orgqr(const View& q, const View& h, Ref tau) const {
  return in_rounds(q, [&](Builder& builder, i64 first, i64 count) {
    builder.orgqr(q.members(first, count), h.members(first, count),
                  tau_of(h, tau).members(first, count));
  });
}

Plan Blocked::qr(const std::optional<View>& q, const View& r, const View& a) const {
  return in_rounds(a, [&](Builder& builder, i64 first, i64 count) {
    builder.qr(q ? std::optional(q->members(first, count)) : q, r.members(first, count),
               a.members(first, count));
  });
}

}  // namespace hone::qr_op
