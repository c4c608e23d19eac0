#include "templates/qr/plan/updater.hpp"

#include <algorithm>
#include <bit>

namespace hone::qr_op {
namespace {

// The rows of a part of V'C. With more, the rounding errors of equal terms would pile up.
constexpr int kLeastPartRows = 256;
constexpr int kMostPartRows = 2048;

}  // namespace

Updater::Updater(Plan& plan, const BlockedSettings& settings, const View& largest, int most_width)
    : plan_(plan),
      settings_(settings),
      largest_(largest),
      most_width_(most_width),
      weights_(reserve_parts("parts of V'C", largest.columns)) {}

ProductTiling Updater::tiling_for(int columns) const {
  const ProductTiling& whole = settings_.tiling;
  const int needed = static_cast<int>(std::bit_ceil(static_cast<unsigned>(columns)));
  return {whole.element_bytes, whole.tile_m,
          std::clamp(needed, ProductTiling::kWarpN, whole.tile_n)};
}

/// Rows are padded to whole vectors, unless that would be much of them.
int Updater::pitch_for(int width) const {
  return most_width_ < kPanelWidth ? width : static_cast<int>(round_up(width, 4));
}

/// Enough for any project() on up to `columns`.
Ref Updater::reserve_parts(const char* name, int columns) {
  const i64 to_fill = ceil_div(settings_.blocks_to_fill, largest_.batch) * settings_.tiling.tile_m;
  const i64 lines =
      std::min(ceil_div(largest_.rows, kLeastPartRows) * columns,
               std::max(ceil_div(largest_.rows, kMostPartRows) * columns, to_fill + columns));
  return plan_.reserve(name,
                       largest_.batch * lines * pitch_for(most_width_) * size_of(largest_.type));
}

Launch Updater::product_step(const View& c, const View& a, const View& b, int part_k,
                             bool subtracts) const {
  const ProductTiling tiling = tiling_for(c.columns);
  const i64 tiles = ceil_div(c.rows, tiling.tile_m) * ceil_div(c.columns, tiling.tile_n);
  Launch launch = settings_.launch(
      "product.cuh", "qr_product", c.batch * ceil_div(a.columns, part_k) * tiles, tiling.threads,
      c.among({}, {c.rows * c.leading, a.data, a.leading, a.matrix_stride, b.data, b.leading,
                   b.matrix_stride, c.rows, c.columns, a.columns, part_k}),
      {{"TILE_M", tiling.tile_m},
       {"TILE_N", tiling.tile_n},
       {"A_MAJOR", a.column_major ? "mn" : "k"},
       {"B_MAJOR", b.column_major ? "k" : "mn"},
       {"SUBTRACTS", subtracts ? 1 : 0}});
  launch.shared_bytes = tiling.shared_bytes;
  return launch;
}

View Updater::project(Ref parts, const Block& block, const View& target, const char* solve) {
  const int width = block.v.columns;
  const ProductTiling tiling = tiling_for(width);
  const i64 tiles =
      target.batch * ceil_div(target.columns, tiling.tile_m) * ceil_div(width, tiling.tile_n);
  const i64 even = ceil_div(target.rows, ceil_div(settings_.blocks_to_fill, tiles));
  const auto part_rows = static_cast<int>(
      std::clamp<i64>(round_up(even, tiling.tile_k), kLeastPartRows, kMostPartRows));
  const auto count = static_cast<int>(ceil_div(target.rows, part_rows));
  const int pitch = pitch_for(width);
  const View result{parts, target.type, target.batch, target.columns,
                    width, false,       pitch,        i64{count} * target.columns * pitch};
  plan_.add("update", product_step(result, target.transposed(), block.v, part_rows, false));

  const auto power_of_two = [](i64 least) {
    return static_cast<int>(std::bit_ceil(static_cast<unsigned>(least)));
  };
  const int sharers = std::min(power_of_two(ceil_div(count, 8)), kBlockedWarps);
  plan_.add("update",
            settings_.launch(
                "weights.cuh", "qr_weights",
                ceil_div(target.batch * target.columns * sharers, kBlockedWarps), kBlockedThreads,
                {parts, pitch, count, block.gram.data, static_cast<int>(block.gram.leading),
                 block.gram.matrix_stride, block.tau.data, block.tau.matrix_stride, target.batch,
                 target.columns, width, sharers},
                {{"PER_LANE", power_of_two(ceil_div(width, 32))}, {"SOLVE", solve}}));
  return result;
}

Updater::Block Updater::gather(const View& h, const View& tau) {
  if (!v_) {
    v_ = plan_.reserve("V", h.batch * largest_.rows * pitch_for(most_width_) * size_of(h.type));
    gram_ = reserve_parts("parts of V'V", most_width_);
  }
  const View v{*v_, h.type, h.batch, h.rows, h.columns, false, pitch_for(h.columns)};
  plan_.add("update", copy_step(v, h, Part::reflectors));
  return {v, project(gram_, {v, v, tau}, v, "none"), tau};
}

void Updater::subtract(const View& target, const View& v, const View& weights) {
  if (settings_.updates_by_cublas && v.columns > kPanelWidth) {
    plan_.add("update", product(target, v, weights, true));
  } else {
    plan_.add("update", product_step(target, v, weights, v.columns, true));
  }
}

void Updater::apply(const Block& block, const View& target) {
  subtract(target, block.v, project(weights_, block, target, "backward").transposed());
}

void Updater::apply_transposed(const Block& block, const View& target) {
  subtract(target, block.v, project(weights_, block, target, "forward").transposed());
}

}  // namespace hone::qr_op
