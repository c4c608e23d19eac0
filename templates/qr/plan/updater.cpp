#include "templates/qr/plan/updater.hpp"

#include <algorithm>
#include <bit>

namespace hone::qr_op {
namespace {

// The rows of a part of V'C. With more, the rounding errors of equal terms would pile up.
constexpr int kMostPartRows = 2048;
// With fewer, the parts would take too much room, and too long to add up.
constexpr int least_part_rows(int width) { return width <= kPanelWidth ? 128 : 256; }

// The side of a tile for wgmma, and about that of cuBLAS's.
constexpr int kLargeSide = WarpgroupTiling::kTileSide;
constexpr int kSmallSide = ProductTiling::kTileM;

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

Updater::Operand::Operand(const View& whole, Ref low_parts)
    : view(whole), lows{low_parts,     whole.type, whole.batch,  whole.rows,
                        whole.columns, true,       whole.leading} {}

Updater::Operand Updater::Operand::from(int row, int column, int end_column) const {
  Operand part = *this;
  for (View* each : {&part.view, &part.lows}) *each = each->from(row, column, end_column);
  return part;
}

/// The products of a single panel are bound by memory or by latency. Those of two would leave half
/// of wgmma's tile empty.
Update Updater::update_for(int width) const {
  const int most_by_mma = settings_.update == Update::wgmma ? kLargeSide / 2 : kPanelWidth;
  return width > most_by_mma ? settings_.update : Update::mma;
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
  const auto elements_for = [&](int targets, int reflectors) {
    const i64 wave = ceil_div(wave_columns(targets, reflectors), largest_.batch);
    return pitch_for(reflectors) *
           std::min(ceil_div(largest_.rows, least_part_rows(reflectors)) * targets,
                    ceil_div(largest_.rows, kMostPartRows) * targets + wave);
  };
  // Narrower products have more parts.
  i64 elements = 0;
  for (const int targets : {std::min(columns, kSmallSide), columns}) {
    for (const int widest : {kPanelWidth, kSmallSide, width})
      elements = std::max(elements, elements_for(targets, std::min(width, widest)));
  }
  return plan_.reserve(name, largest_.batch * elements * size_of(largest_.type));
}

/// Of the target, over all the parts that run at once. The blocks for a product of one small tile
/// have few warps, so more of them fit.
i64 Updater::wave_columns(int columns, int width) const {
  const bool is_small =
      columns <= kSmallSide && width <= kSmallSide && update_for(width) == Update::mma;
  return i64{settings_.sm_count} * kLargeSide * (is_small ? 2 : 1);
}

/// The fewest parts that accuracy allows, and then as many more as fill their last wave.
int Updater::part_rows_for(const View& target, int width) const {
  const bool is_mma = update_for(width) == Update::mma;
  const int tile_m = is_mma ? ProductTiling::kTileM : kLargeSide;
  const int tile_n = is_mma ? tiling_for(width).tile_n : kLargeSide;
  const i64 wave = wave_columns(target.columns, width) / tile_m;
  const i64 tiles = target.batch * ceil_div(target.columns, tile_m) * ceil_div(width, tile_n);
  const i64 count = round_up(tiles * ceil_div(target.rows, kMostPartRows), wave) / tiles;
  const i64 even = round_up(ceil_div(target.rows, count), WarpgroupTiling::kTileK);
  return std::max(static_cast<int>(even), least_part_rows(width));
}

Launch Updater::mma_step(const Product& product) const {
  const auto& [c, a, right, part_k, subtracts, read_rows, start, gate] = product;
  const View& b = right.view;
  const ProductTiling tiling = tiling_for(c.columns);
  const std::vector<KernelArgument> factors =
      c.among({}, {c.rows * c.leading, a.data, a.leading, a.matrix_stride, b.data, b.leading,
                   b.matrix_stride, c.rows, c.columns, a.columns, part_k, read_rows});
  Launch launch = settings_.launch(
      "product.cuh", "qr_product", product.jobs(ProductTiling::kTileM, tiling.tile_n),
      tiling.threads, start.value_or(c).among(factors, {gate.value_or(c.data)}),
      {{"TILE_N", tiling.tile_n},
       {"A_MAJOR", a.column_major ? "mn" : "k"},
       {"B_MAJOR", b.column_major ? "k" : "mn"},
       {"SUBTRACTS", subtracts ? 1 : 0},
       {"GATED", gate ? 1 : 0}});
  launch.shared_bytes = tiling.shared_bytes;
  return launch;
}

Launch Updater::wgmma_step(const Product& product) const {
  const auto& [c, a, right, part_k, subtracts, read_rows, start, gate] = product;
  const View& b = right.view;
  const auto map_of = [](const View& part) {
    return TensorMap{part.data,
                     part.type,
                     {part.rows, part.columns, part.batch},
                     {part.leading * size_of(part.type), part.matrix_stride * size_of(part.type)},
                     {WarpgroupTiling::kTileK, kLargeSide, 1},
                     128};
  };

  Launch launch = settings_.launch(
      "warpgroup_product.cuh", "qr_warpgroup_product", product.jobs(kLargeSide, kLargeSide),
      WarpgroupTiling::kThreads,
      c.among({}, {c.rows * c.leading, a.data, a.leading, a.matrix_stride, map_of(b),
                   map_of(right.lows), static_cast<int>(c.batch), c.rows, c.columns, a.columns,
                   part_k, read_rows}),
      {{"A_MAJOR", a.column_major ? "mn" : "k"}, {"SUBTRACTS", subtracts ? 1 : 0}});
  launch.shared_bytes = WarpgroupTiling::kSharedBytes;
  launch.persistent = true;
  return launch;
}

/// For one matrix, whose parts make a batch. They must be equal, so the few indices of K that are
/// left over are then added to the first.
void Updater::add_parts_by_cublas(const Product& whole) {
  const auto& [c, a, right, part_k, subtracts, read_rows, start, gate] = whole;
  const View& b = right.view;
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

Launch Updater::weights_step(const char* file, const char* entry, const Parts& parts, bool solves,
                             const std::vector<KernelArgument>& more) const {
  const auto& [first, count] = parts;
  const int width = first.columns;
  // A warp takes several columns only if each SM still gets a block.
  const i64 to_spare = first.batch * first.rows / (settings_.sm_count * kBlockedWarps);
  const int columns = !solves || to_spare < 2 ? 1 : to_spare < 4 ? 2 : 4;
  const int sharers =
      columns > 1 ? 1 : std::min(power_of_two_from(ceil_div(count, 8)), kBlockedWarps);
  Launch launch = settings_.launch(
      file, entry, ceil_div(first.batch * ceil_div(first.rows, columns) * sharers, kBlockedWarps),
      kBlockedThreads,
      {first.data, weight_lows_, static_cast<int>(first.leading), count, first.batch, first.rows,
       width, sharers},
      {{"PER_LANE", power_of_two_from(ceil_div(width, 32))},
       {"COLUMNS", columns},
       {"SPLITS", solves && update_for(width) == Update::wgmma ? 1 : 0}});
  launch.arguments.insert(launch.arguments.end(), more.begin(), more.end());
  return launch;
}

Updater::Parts Updater::multiply(Ref place, const Operand& v, const View& target, int skipped,
                                 std::optional<Ref> gate) {
  const int width = v.view.columns;
  const int pitch = pitch_for(width);
  const int part_rows = target.columns > 0 ? part_rows_for(target, width) : 0;
  const int count = part_rows > 0 ? static_cast<int>(ceil_div(target.rows, part_rows)) : 1;
  const View first{
      place, target.type, target.batch, skipped + target.columns,
      width, false,       pitch,        (skipped + i64{count} * target.columns) * pitch};
  if (target.columns == 0) return {first, count};
  Product whole{first.from(skipped, 0, width), target.transposed(), v, part_rows, false};
  whole.gate = gate;
  const Update update = update_for(width);
  // cuBLAS sums a part in one chain. Only fp64 allows for that, as its promise grows with the rows.
  if (update == Update::cublas && target.type == DType::f64 && target.batch == 1 && count > 1) {
    add_parts_by_cublas(whole);
  } else {
    plan_.add("update", update == Update::wgmma ? wgmma_step(whole) : mma_step(whole));
  }
  return {first, count};
}

View Updater::project(Ref place, const Block& block, const View& target, std::string_view solve,
                      const std::optional<Refinement>& refinement) {
  const Parts parts = multiply(place, {block.v, v_lows_}, target, 0,
                               refinement ? std::optional(refinement->gate) : std::nullopt);
  const auto& [corrected, gate] = refinement.value_or(Refinement{parts.first, place});
  Launch launch = weights_step(
      "weights.cuh", "qr_weights", parts, solve != "none",
      {block.gram.data, static_cast<int>(block.gram.leading), block.gram.matrix_stride,
       block.tau.data, block.tau.matrix_stride, corrected.data, corrected.matrix_stride, gate});
  launch.kernel.constants["SOLVE"] = std::string(solve);
  plan_.add("update", std::move(launch));
  return parts.first;
}

Ref Updater::gram_parts() {
  if (!gram_) gram_ = reserve_parts("parts of V'V", most_width_, most_width_);
  return *gram_;
}

Updater::Operand Updater::copy_reflectors(const View& h, int diagonal) {
  if (!v_) {
    const i64 pitch = round_up(largest_.rows, 128 / size_of(h.type));
    const View most{{}, h.type, h.batch, largest_.rows, most_width_, true, pitch};
    v_ = most.reserved(plan_, "V");
    if (update_for(most_width_) == Update::wgmma) {
      v_lows_ = most.reserved(plan_, "low parts of V").data;
      weight_lows_ = plan_.reserve(
          "low parts of W", h.batch * largest_.columns * pitch_for(most_width_) * size_of(h.type));
    }
  }
  const View v{v_->data, h.type, h.batch, h.rows, h.columns, true, v_->leading};
  plan_.add("update",
            settings_.launch("gather.cuh", "qr_gather",
                             h.batch * ceil_div(h.rows, kGatherRows) * ceil_div(h.columns, 32),
                             kBlockedThreads,
                             h.among({v.data, v_lows_, v.leading}, {h.rows, h.columns, diagonal}),
                             {{"SPLITS", update_for(h.columns) == Update::wgmma ? 1 : 0}}));
  return {v, v_lows_};
}

Updater::Block Updater::gather(const View& h, const View& tau) {
  const View v = copy_reflectors(h, 1).view;
  return {v, project(gram_parts(), {v, v, tau}, v, "none"), tau};
}

Updater::Product Updater::difference(const View& target, const View& v, const View& weights) const {
  return {target, v, {weights.transposed(), weight_lows_}, v.columns, true};
}

/// Of one that subtracts.
void Updater::add(const Product& whole) {
  const Update update = update_for(whole.a.columns);
  if (update == Update::cublas && whole.read_rows == whole.c.rows && !whole.start) {
    plan_.add("update", product(whole.c, whole.a, whole.b.view, true));
  } else {
    plan_.add("update", update == Update::wgmma ? wgmma_step(whole) : mma_step(whole));
  }
}

// form_weights.cuh has the formulas.
void Updater::form(const View& q, const View& h, const View& tau) {
  const int width = h.columns;
  // Where each block of threads has whole rows, Q can replace L with no copy of it. Only the top
  // square needs a place of its own. A copy still pays if it aligns L.
  const bool is_in_place = q.data == h.data && q.columns == width &&
                           h.leading * size_of(h.type) % 16 == 0 &&
                           update_for(width) == Update::mma && width <= settings_.tile_n;
  View top = q.block(0, 0, width, q.columns);
  if (is_in_place) {
    plan_.add("update", copy_step(top, top, Part::reflectors, width));
    top = View{{}, q.type, q.batch, width, width}.reserved(plan_, "top of Q");
  }
  const Operand l = is_in_place ? Operand(h, {}) : copy_reflectors(h, 0);
  const Parts gram = multiply(gram_parts(), l, l.view);
  plan_.add("update", weights_step("form_weights.cuh", "qr_form_gram", gram, false,
                                   l.view.among({}, {tau.data, tau.matrix_stride})));
  // Only whole panels of the zeros are passed over, which keeps the operands aligned.
  const int zeros = width / kPanelWidth * kPanelWidth;
  const Parts parts =
      multiply(weights_, l.from(zeros, 0, width), q.from(zeros, width, q.columns), width);
  plan_.add("update",
            weights_step("form_weights.cuh", "qr_form_weights", parts, true,
                         top.among({}, {gram.first.data, static_cast<int>(gram.first.leading),
                                        gram.first.matrix_stride, tau.data, tau.matrix_stride})));
  const Operand weights{parts.first.transposed(), weight_lows_};
  add({q.from(0, 0, width), l.view, weights.from(0, 0, width), width, true, width,
       is_in_place ? std::optional(top) : std::nullopt});
  if (q.columns > width)
    add({q.from(0, width, q.columns), l.view, weights.from(0, width, q.columns), width, true});
}

void Updater::apply_transposed(const Block& block, const View& target) {
  add(difference(target, block.v, project(weights_, block, target, "forward")));
}

void Updater::apply_transposed_refined(const Block& panel, const View& target, Ref has_small_rows) {
  const View weights = project(weights_, panel, target, "forward");
  add(difference(target, panel.v, weights));
  if (!corrections_) {
    corrections_ =
        reserve_parts("parts of a residual", largest_.columns, std::min(most_width_, kPanelWidth));
  }
  Product correction = difference(
      target, panel.v,
      project(*corrections_, panel, target, "correction", Refinement{weights, has_small_rows}));
  correction.gate = has_small_rows;
  add(correction);
}

}  // namespace hone::qr_op
