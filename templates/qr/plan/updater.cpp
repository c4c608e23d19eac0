#include "templates/qr/plan/updater.hpp"

#include <algorithm>
#include <bit>

namespace hone::qr_op {
namespace {

// The rows of a part of V'C. With more, the rounding errors of equal terms would pile up.
constexpr int kLeastPartRows = 256;
constexpr int kMostPartRows = 2048;

// The side of a tile for wgmma, and about that of cuBLAS's.
constexpr int kLargeSide = WarpgroupTiling::kTileSide;

int power_of_two_from(i64 least) {
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(least)));
}

}  // namespace

Updater::Updater(Plan& plan, const BlockedSettings& settings, const View& largest, int most_width)
    : plan_(plan),
      settings_(settings),
      largest_(largest),
      most_width_(most_width),
      weights_(reserve_parts("parts of V'C", largest.columns, most_width)) {}

i64 Updater::Product::jobs(int tile_m, int tile_n) const {
  return c.batch * ceil_div(a.columns, part_k) * ceil_div(c.rows, tile_m) *
         ceil_div(c.columns, tile_n);
}

/// The products of a single panel are bound by memory or by latency.
Update Updater::update_for(int width) const {
  return width > kPanelWidth ? settings_.update : Update::mma;
}

ProductTiling Updater::tiling_for(int columns) const {
  return {size_of(settings_.type),
          std::max(power_of_two_from(std::min(columns, settings_.tile_n)), ProductTiling::kWarpN)};
}

/// Rows are padded to whole vectors, unless that would be much of them.
int Updater::pitch_for(int width) const {
  return most_width_ < kPanelWidth ? width : static_cast<int>(round_up(width, 4));
}

/// Enough for any project() on up to `columns`, with up to `width` reflectors.
Ref Updater::reserve_parts(const char* name, int columns, int width) {
  const i64 wave = ceil_div(i64{settings_.sm_count} * kLargeSide, largest_.batch);
  const i64 lines = std::min(ceil_div(largest_.rows, kLeastPartRows) * columns,
                             ceil_div(largest_.rows, kMostPartRows) * columns + wave);
  return plan_.reserve(name, largest_.batch * lines * pitch_for(width) * size_of(largest_.type));
}

/// The fewest parts that accuracy allows, and then as many more as fill their last wave. In a wave,
/// each SM has kLargeSide columns of the target.
int Updater::part_rows_for(const View& target, int width) const {
  const bool is_mma = update_for(width) == Update::mma;
  const int tile_m = is_mma ? ProductTiling::kTileM : kLargeSide;
  const int tile_n = is_mma ? tiling_for(width).tile_n : kLargeSide;
  const i64 wave = settings_.sm_count * kLargeSide / tile_m;
  const i64 tiles = target.batch * ceil_div(target.columns, tile_m) * ceil_div(width, tile_n);
  const i64 count = round_up(tiles * ceil_div(target.rows, kMostPartRows), wave) / tiles;
  const i64 even = round_up(ceil_div(target.rows, count), WarpgroupTiling::kTileK);
  return std::max(static_cast<int>(even), kLeastPartRows);
}

Launch Updater::mma_step(const Product& product) const {
  const auto& [c, a, b, b_lows, part_k, subtracts] = product;
  const ProductTiling tiling = tiling_for(c.columns);
  Launch launch = settings_.launch(
      "product.cuh", "qr_product", product.jobs(ProductTiling::kTileM, tiling.tile_n),
      tiling.threads,
      c.among({}, {c.rows * c.leading, a.data, a.leading, a.matrix_stride, b.data, b.leading,
                   b.matrix_stride, c.rows, c.columns, a.columns, part_k}),
      {{"TILE_N", tiling.tile_n},
       {"A_MAJOR", a.column_major ? "mn" : "k"},
       {"B_MAJOR", b.column_major ? "k" : "mn"},
       {"SUBTRACTS", subtracts ? 1 : 0}});
  launch.shared_bytes = tiling.shared_bytes;
  return launch;
}

Launch Updater::wgmma_step(const Product& product) const {
  const auto& [c, a, b, b_lows, part_k, subtracts] = product;
  const auto map_of = [](const View& part) {
    return TensorMap{part.data,
                     part.type,
                     {part.rows, part.columns, part.batch},
                     {part.leading * size_of(part.type), part.matrix_stride * size_of(part.type)},
                     {WarpgroupTiling::kTileK, kLargeSide, 1},
                     128};
  };
  const View lows{b_lows, b.type, b.batch, b.rows, b.columns, true, b.leading};
  Launch launch = settings_.launch(
      "warpgroup_product.cuh", "qr_warpgroup_product", product.jobs(kLargeSide, kLargeSide),
      WarpgroupTiling::kThreads,
      c.among({}, {c.rows * c.leading, a.data, a.leading, a.matrix_stride, map_of(b), map_of(lows),
                   static_cast<int>(c.batch), c.rows, c.columns, a.columns, part_k}),
      {{"A_MAJOR", a.column_major ? "mn" : "k"}, {"SUBTRACTS", subtracts ? 1 : 0}});
  launch.shared_bytes = WarpgroupTiling::kSharedBytes;
  launch.persistent = true;
  return launch;
}

/// For one matrix, whose parts make a batch. They must be equal, so the few indices of K that are
/// left over are then added to the first.
void Updater::add_parts_by_cublas(const Product& whole) {
  const auto& [c, a, b, b_lows, part_k, subtracts] = whole;
  const auto count = static_cast<int>(ceil_div(a.columns, part_k));
  const int each = a.columns / count / 4 * 4;
  Gemm parts = product(c, a.block(0, 0, a.rows, each), b.block(0, 0, each, b.columns));
  parts.batch = count;
  parts.a.batch_stride = each * a.column_stride();
  parts.b.batch_stride = each * b.row_stride();
  parts.c.batch_stride = c.rows * c.leading;
  plan_.add("update", parts);
  if (count * each == a.columns) return;
  Gemm rest = product(c, a.from(0, count * each, a.columns), b.from(count * each, 0, b.columns));
  rest.beta = 1;
  plan_.add("update", rest);
}

Launch Updater::weights_step(const View& parts, int count, const Block& block,
                             std::string_view solve) const {
  const int width = parts.columns;
  const bool solves = solve != "none";
  // A warp takes several columns only if each SM still gets a block.
  const i64 to_spare = parts.batch * parts.rows / (settings_.sm_count * kBlockedWarps);
  const int columns = !solves || to_spare < 2 ? 1 : to_spare < 4 ? 2 : 4;
  const int sharers =
      columns > 1 ? 1 : std::min(power_of_two_from(ceil_div(count, 8)), kBlockedWarps);
  return settings_.launch(
      "weights.cuh", "qr_weights",
      ceil_div(parts.batch * ceil_div(parts.rows, columns) * sharers, kBlockedWarps),
      kBlockedThreads,
      {parts.data, weight_lows_, static_cast<int>(parts.leading), count, block.gram.data,
       static_cast<int>(block.gram.leading), block.gram.matrix_stride, block.tau.data,
       block.tau.matrix_stride, parts.batch, parts.rows, width, sharers},
      {{"PER_LANE", power_of_two_from(ceil_div(width, 32))},
       {"COLUMNS", columns},
       {"SOLVE", std::string(solve)},
       {"SPLITS", solves && update_for(width) == Update::wgmma ? 1 : 0}});
}

std::pair<View, int> Updater::multiply(Ref parts, const Block& block, const View& target) {
  const int width = block.v.columns;
  const int part_rows = part_rows_for(target, width);
  const auto count = static_cast<int>(ceil_div(target.rows, part_rows));
  const int pitch = pitch_for(width);
  const View result{parts, target.type, target.batch, target.columns,
                    width, false,       pitch,        i64{count} * target.columns * pitch};
  const Product whole{result, target.transposed(), block.v, v_lows_, part_rows, false};
  const Update update = update_for(width);
  // cuBLAS sums a part in one chain. Only fp64 allows for that, as its promise grows with the rows.
  if (update == Update::cublas && target.type == DType::f64 && target.batch == 1 && count > 1) {
    add_parts_by_cublas(whole);
  } else {
    plan_.add("update", update == Update::wgmma ? wgmma_step(whole) : mma_step(whole));
  }
  return {result, count};
}

View Updater::project(Ref parts, const Block& block, const View& target, std::string_view solve) {
  const auto [result, count] = multiply(parts, block, target);
  plan_.add("update", weights_step(result, count, block, solve));
  return result;
}

Updater::Block Updater::gather(const View& h, const View& tau) {
  if (!v_) {
    const i64 pitch = round_up(largest_.rows, 128 / size_of(h.type));
    const View most{{}, h.type, h.batch, largest_.rows, most_width_, true, pitch};
    v_ = most.reserved(plan_, "V");
    gram_ = reserve_parts("parts of V'V", most_width_, most_width_);
    if (update_for(most_width_) == Update::wgmma) {
      v_lows_ = most.reserved(plan_, "low parts of V").data;
      weight_lows_ = plan_.reserve(
          "low parts of W", h.batch * largest_.columns * pitch_for(most_width_) * size_of(h.type));
    }
  }
  const View v{v_->data, h.type, h.batch, h.rows, h.columns, true, v_->leading};
  plan_.add("update",
            settings_.launch(
                "gather.cuh", "qr_gather", h.batch * ceil_div(h.rows, 32) * ceil_div(h.columns, 32),
                kBlockedThreads, h.among({v.data, v_lows_, v.leading}, {h.rows, h.columns}),
                {{"SPLITS", update_for(h.columns) == Update::wgmma ? 1 : 0}}));
  return {v, project(gram_, {v, v, tau}, v, "none"), tau};
}

void Updater::subtract(const View& target, const View& v, const View& weights) {
  const Product whole{target, v, weights, weight_lows_, v.columns, true};
  switch (update_for(v.columns)) {
    case Update::mma: plan_.add("update", mma_step(whole)); break;
    case Update::wgmma: plan_.add("update", wgmma_step(whole)); break;
    case Update::cublas: plan_.add("update", product(target, v, weights, true)); break;
  }
}

void Updater::apply(const Block& block, const View& target) {
  subtract(target, block.v, project(weights_, block, target, "backward").transposed());
}

void Updater::apply_transposed(const Block& block, const View& target) {
  subtract(target, block.v, project(weights_, block, target, "forward").transposed());
}

void Updater::apply_transposed_refined(const Block& panel, const View& target) {
  const View weights = project(weights_, panel, target, "forward");
  subtract(target, panel.v, weights.transposed());
  if (!corrections_) {
    corrections_ =
        reserve_parts("parts of a residual", largest_.columns, std::min(most_width_, kPanelWidth));
  }
  const auto [parts, count] = multiply(*corrections_, panel, target);
  plan_.add("update",
            launch_over(
                parts.elements(), "qr/kernels/blocked/refine.cuh", qr_entry("qr_add_weights"),
                {{"REAL", type_constant(parts.type)}},
                {parts.data, weights.data, static_cast<int>(parts.leading), parts.matrix_stride,
                 panel.gram.data, static_cast<int>(panel.gram.leading), panel.gram.matrix_stride,
                 panel.tau.data, panel.tau.matrix_stride, parts.batch, parts.rows, parts.columns}));
  plan_.add("update", weights_step(parts, count, panel, "forward"));
  subtract(target, panel.v, parts.transposed());
}

}  // namespace hone::qr_op
