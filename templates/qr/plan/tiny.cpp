#include "templates/qr/plan/tiny.hpp"

#include <algorithm>
#include <bit>

#include "core/config.hpp"
#include "hone/op/steps.hpp"

namespace hone::qr_op {
namespace {

constexpr int kMostLanes = 256;
constexpr int kWarpgroupLanes = 128;
// Steps share their code only while the pivot stays in one slot, so a block's grid has no thin
// side.
constexpr int kLeastSideOfBlock = 4;
constexpr int kMostSideOfBlock = 64;
constexpr int kLongestSide = 2048;

int most_elements_in_a_lane(const View& view) { return 256 / size_of(view.type); }

/// The size that is compiled in: a multiple of 4, with four classes to each doubling above 16.
/// Around the largest squares that a block can hold they are closer, since registers are short.
int size_class(int size) {
  const auto least = static_cast<unsigned>(std::max(size, 1));
  const i64 step = least > 128 && least <= 192 ? 16 : std::max(std::bit_ceil(least) / 8, 4U);
  return static_cast<int>(ceil_div(least, step) * step);
}

TinySide side_of(int size, int lanes) {
  return {lanes, static_cast<int>(ceil_div(size_class(size), lanes))};
}

Config tiny_config(int row_lanes, int column_lanes, int warps = 1) {
  return {{"ROW_LANES", row_lanes}, {"COLUMN_LANES", column_lanes}, {"WARPS", warps}};
}

/// No more lanes than have something to hold.
std::vector<Value> lanes_along(int size, int least, int most) {
  std::vector<Value> values;
  for (int lanes = least; lanes <= std::min(size_class(size), most); lanes *= 2)
    values.emplace_back(lanes);
  return values;
}

View without_columns(const View& view) { return view.block(0, 0, view.rows, 0); }

}  // namespace

Tiny::Tiny(const View& widest, const Config& config)
    : rows_(side_of(widest.rows, integer(config, "ROW_LANES"))),
      columns_(side_of(widest.columns, integer(config, "COLUMN_LANES"))),
      warps_(integer(config, "WARPS")) {}

bool Tiny::fits(const View& widest, const DeviceInfo& device) const {
  if (!spans_warps()) return held() <= most_elements_in_a_lane(widest);
  for (const auto& [side, size] : {std::pair(rows_, widest.rows), {columns_, widest.columns}}) {
    if (side.lanes < kLeastSideOfBlock || side.lanes > std::min(size_class(size), kMostSideOfBlock))
      return false;
  }
  // Beside the matrix, a lane has the pivot's column twice, and a scale and tau for each column.
  constexpr int kWorkingRegisters = 32;
  constexpr int kSharedColumnsBytes = 16 * 1024;
  const i64 registers =
      (held() + 2 * (rows_.held + columns_.held)) * size_of(widest.type) / 4 + kWorkingRegisters;
  return lanes() <= kMostLanes && registers <= 255 &&
         shared_bytes(widest) + kSharedColumnsBytes <= device.shared_bytes_per_block;
}

int Tiny::fewest_lanes(const View& widest, const DeviceInfo& device) {
  if (std::max(widest.rows, widest.columns) > kLongestSide) return 0;
  // With more reflectors, a warp's code would take too long to compile and to fetch.
  const bool suits_warp = std::min(widest.rows, widest.columns) <= kSide;
  for (int lanes = suits_warp ? 32 : 64; lanes <= kMostLanes; lanes *= 2) {
    for (int row_lanes = 1; row_lanes <= 32; row_lanes *= 2) {
      if (Tiny(widest, tiny_config(row_lanes, lanes / row_lanes)).fits(widest, device))
        return lanes;
    }
  }
  return 0;
}

Space Tiny::space(const View& widest, const DeviceInfo& device) {
  const bool needs_block = fewest_lanes(widest, device) > 32;
  const auto group = [widest](const Config& config) { return Tiny(widest, config); };
  const int least = needs_block ? kLeastSideOfBlock : 1;
  return {{{"ROW_LANES", "", "lanes that share a column of a tiny matrix",
            lanes_along(widest.rows, least, 32)},
           {"COLUMN_LANES", "", "lanes that share a row of it",
            lanes_along(widest.columns, least, needs_block ? kMostSideOfBlock : 32)},
           {"WARPS", "", "in a block, if a matrix lies within a warp",
            needs_block ? std::vector<Value>{1} : std::vector<Value>{1, 2, kMostTinyWarps}}},
          {{"a matrix has several warps only if it needs them",
            [=](const Config& config) { return group(config).spans_warps() == needs_block; }},
           {"the matrix fits the registers",
            [=](const Config& config) { return group(config).fits(widest, device); }}}};
}

/// About how many instructions a step takes beside its updates. Each row that a lane holds is
/// squared, scaled and stored, and each sum down a column takes a shuffle for each halving.
int Tiny::overhead() const {
  const int for_a_row = columns_.lanes > 1 ? 5 : 3;
  const int shuffles = rows_.lanes > 1 ? std::countr_zero(2U * rows_.lanes) : 0;
  if (!spans_warps()) return rows_.held * for_a_row + 2 * shuffles * (columns_.held + 1);
  // A block's warps all shuffle at the same time, and so wait for each other. A lane has the
  // pivot's column twice, so a long one is short of registers.
  return rows_.held * for_a_row + 4 * shuffles * (columns_.held + 1) +
         4 * std::max(rows_.held - 16, 0);
}

// Every lane of a group repeats the work on the reflector, so the smallest group does the least.
// It grows until a lane's registers leave room for enough warps, and further if SMs would be idle.
Config Tiny::default_config(const View& widest, const DeviceInfo& device) {
  const auto fills_gpu = [&](int lanes) {
    return widest.batch * lanes >= i64{32} * kMostTinyWarps * device.sm_count;
  };
  const Space all = space(widest, device);
  Config best;
  for (int lanes = 1; lanes <= kMostLanes; lanes *= 2) {
    std::optional<std::pair<int, int>> least;
    for (int row_lanes = 1; row_lanes <= lanes; row_lanes *= 2) {
      Config config = tiny_config(row_lanes, lanes / row_lanes,
                                  lanes <= 32 && fills_gpu(lanes) ? kMostTinyWarps : 1);
      if (!all.contains(config)) continue;
      const Tiny group(widest, config);
      const std::pair cost(2 * group.held() + group.overhead(), group.held());
      if (least && *least <= cost) continue;
      least = cost;
      best = std::move(config);
    }
    // A second warp on each scheduler costs more than the work that it takes over.
    if (least && lanes == kWarpgroupLanes && widest.type == DType::f32) break;
    if (least && least->second <= (fills_gpu(lanes) ? 32 : 16) * (lanes > 32 ? 2 : 1)) break;
  }
  return best;
}

int Tiny::shared_bytes(const View& a) const {
  const TinyStageLayout warp{a.column_major ? columns_ : rows_, a.column_major ? rows_ : columns_};
  const BlockStageLayout block{rows_, columns_, a.column_major};
  return static_cast<int>(size_of(a.type)) *
         (spans_warps() ? block.lines * block.pitch : warps_ * warp.elements);
}

Plan Tiny::launch(TinyTask task, const View& out, const View& q, Ref tau, const View& a) const {
  const int threads = std::max(32 * warps_, lanes());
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
             .grid = {ceil_div(a.batch, threads / lanes())},
             .block = {threads},
             .shared_bytes = shared_bytes(a),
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
