#include "templates/qr/plan/tiny.hpp"

#include <algorithm>
#include <bit>

#include "core/config.hpp"
#include "hone/op/steps.hpp"

namespace hone::qr_op {
namespace {

// With more reflectors than this, the strips' tensor cores take over part of the work.
constexpr int kMostTinyReflectors = kSide;

int most_elements_in_a_lane(const View& view) { return 256 / size_of(view.type); }

/// The size that is compiled in: a multiple of 4, with four classes to each doubling above 16.
int size_class(int size) {
  const auto least = static_cast<unsigned>(std::max(size, 1));
  const i64 step = std::max(std::bit_ceil(least) / 8, 4U);
  return static_cast<int>(ceil_div(least, step) * step);
}

TinySide side_of(int size, int lanes) {
  return {lanes, static_cast<int>(ceil_div(size_class(size), lanes))};
}

Config tiny_config(int row_lanes, int column_lanes, int warps = 1) {
  return {{"ROW_LANES", row_lanes}, {"COLUMN_LANES", column_lanes}, {"WARPS", warps}};
}

/// No more lanes than have something to hold.
std::vector<Value> lanes_along(int size) {
  std::vector<Value> values;
  for (int lanes = 1; lanes <= std::min(size_class(size), 32); lanes *= 2)
    values.emplace_back(lanes);
  return values;
}

View without_columns(const View& view) { return view.block(0, 0, view.rows, 0); }

}  // namespace

Tiny::Tiny(const View& widest, const Config& config)
    : rows_(side_of(widest.rows, integer(config, "ROW_LANES"))),
      columns_(side_of(widest.columns, integer(config, "COLUMN_LANES"))),
      warps_(integer(config, "WARPS")) {}

bool Tiny::can_hold(const View& widest) {
  if (std::min(widest.rows, widest.columns) > kMostTinyReflectors ||
      std::max(widest.rows, widest.columns) > 32 * most_elements_in_a_lane(widest))
    return false;
  for (int row_lanes = 1; row_lanes <= 32; row_lanes *= 2) {
    if (Tiny(widest, tiny_config(row_lanes, 32 / row_lanes)).held() <=
        most_elements_in_a_lane(widest))
      return true;
  }
  return false;
}

Space Tiny::space(const View& widest) {
  return {
      {{"ROW_LANES", "", "lanes that share a column of a tiny matrix", lanes_along(widest.rows)},
       {"COLUMN_LANES", "", "lanes that share a row of it", lanes_along(widest.columns)},
       {"WARPS", "", "in a block", {1, 2, kMostTinyWarps}}},
      {{"a matrix lies within a warp",
        [](const Config& config) {
          return integer(config, "ROW_LANES") * integer(config, "COLUMN_LANES") <= 32;
        }},
       {"the matrix fits the registers", [widest](const Config& config) {
          return Tiny(widest, config).held() <= most_elements_in_a_lane(widest);
        }}}};
}

/// About how many instructions a step takes beside its updates. Each row that a lane holds is
/// squared, scaled and stored, and each sum down a column takes a shuffle for each halving.
int Tiny::overhead() const {
  const int for_a_row = columns_.lanes > 1 ? 5 : 3;
  const int shuffles = rows_.lanes > 1 ? std::countr_zero(2U * rows_.lanes) : 0;
  return rows_.held * for_a_row + 2 * shuffles * (columns_.held + 1);
}

// Every lane of a group repeats the work on the reflector, so the smallest group does the least.
// It grows until a lane's registers leave room for enough warps, and further if SMs would be idle.
Config Tiny::default_config(const View& widest, const DeviceInfo& device) {
  const auto fills_gpu = [&](int lanes) {
    return widest.batch * lanes >= i64{32} * kMostTinyWarps * device.sm_count;
  };
  const Space all = space(widest);
  Config best;
  for (int lanes = 1; lanes <= 32; lanes *= 2) {
    std::optional<std::pair<int, int>> least;
    for (int row_lanes = 1; row_lanes <= lanes; row_lanes *= 2) {
      Config config =
          tiny_config(row_lanes, lanes / row_lanes, fills_gpu(lanes) ? kMostTinyWarps : 1);
      if (!all.contains(config)) continue;
      const Tiny group(widest, config);
      const std::pair cost(2 * group.held() + group.overhead(), group.held());
      if (least && *least <= cost) continue;
      least = cost;
      best = std::move(config);
    }
    if (least && least->second <= (fills_gpu(lanes) ? 32 : 16)) break;
  }
  return best;
}

Plan Tiny::launch(TinyTask task, const View& out, const View& q, Ref tau, const View& a) const {
  const TinyStageLayout stage{a.column_major ? columns_ : rows_, a.column_major ? rows_ : columns_};
  Plan plan;
  plan.add(
      task == TinyTask::orgqr ? "form" : "factor",
      Launch{.kernel = {template_sources(),
                        "qr/kernels/tiny.cuh",
                        qr_entry("qr_tiny"),
                        {{"REAL", type_constant(a.type)},
                         {"ROW_LANES", rows_.lanes},
                         {"COLUMN_LANES", columns_.lanes},
                         {"HELD_ROWS", rows_.held},
                         {"HELD_COLUMNS", columns_.held},
                         {"COLUMN_MAJOR", a.column_major ? 1 : 0}}},
             .grid = {ceil_div(a.batch, i64{stage.matrices} * warps_)},
             .block = {i64{32} * warps_},
             .shared_bytes = warps_ * stage.elements * static_cast<int>(size_of(a.type)),
             .arguments = {out.data, out.leading, out.matrix_stride, out.rows, q.data, q.leading,
                           q.matrix_stride, q.columns, tau, a.data, a.leading, a.matrix_stride,
                           static_cast<int>(a.batch), a.rows, a.columns, static_cast<int>(task)}});
  return plan;
}

Plan Tiny::geqrf(const View& h, Ref tau, const View& a) const {
  return launch(TinyTask::geqrf, h, without_columns(h), tau, a);
}

Plan Tiny::orgqr(const View& q, const View& h, Ref tau) const {
  return launch(TinyTask::orgqr, q, q, tau, h);
}

Plan Tiny::qr(const std::optional<View>& q, const View& r, const View& a) const {
  return launch(TinyTask::qr, r, q.value_or(without_columns(r)), r.data, a);
}

}  // namespace hone::qr_op
