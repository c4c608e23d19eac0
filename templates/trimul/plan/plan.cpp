#include "templates/trimul/plan/plan.hpp"

#include "core/config.hpp"
#include "hone/op/steps.hpp"
#include "templates/trimul/plan/contraction.hpp"
#include "templates/trimul/plan/cuts.hpp"
#include "templates/trimul/plan/maps.hpp"
#include "templates/trimul/plan/resources.hpp"
#include "templates/trimul/plan/space.hpp"

namespace hone::trimul_op {
namespace {

struct Range {
  int first;
  int count;
};

std::vector<Range> ranges(int length, int piece) {
  std::vector<Range> all;
  for (int first = 0; first < length; first += piece)
    all.push_back({first, std::min(piece, length - first)});
  return all;
}

/// As Window in tile_walk.cuh, with its place in the problem.
struct Piece {
  Range samples;
  Range rows;
  Range columns;
  i64 pitch;

  i64 padded_rows() const { return round_up(rows.count, kWarpRows); }
  i64 plane_size() const { return padded_rows() * pitch; }
  i64 pairs() const { return samples.count * plane_size(); }
};

/// The planes of a or of b: [part, channel, sample, pair], where parts may lie apart.
struct Side {
  Ref data;
  Piece piece;
  i64 part_bytes;
};

class FusedPlanner {
 public:
  FusedPlanner(const Sizes& sizes, const Config& config, const DeviceInfo& device)
      : sizes_(sizes),
        form_(sizes.form),
        config_(config),
        device_(device),
        padding_(integer(config, "PADDING")),
        cuts_(Cuts::of(sizes, padding_, stores_gate(config)).value()),
        plane_type_(text(config, "PLANES") == "f16" ? DType::f16 : DType::bf16),
        t_type_(form_.parts == 1 ? plane_type_ : DType::f32) {}

  Plan build(bool has_back) && {
    has_back_ = has_back;
    reserve();
    prepare();
    for (const Range samples : ranges(sizes_.batch, cuts_.samples)) {
      if (cuts_.takes_whole_samples(sizes_)) {
        add_whole(samples);
      } else {
        add_in_pieces(samples);
      }
    }
    return std::move(plan_);
  }

 private:
  Piece piece(Range samples, Range rows, Range columns) const {
    return {samples, rows, columns, round_up(columns.count, padding_)};
  }

  /// The pairs that some lines of a or b come from.
  Piece lines(Range samples, Range range) const {
    const Range all{0, sizes_.n};
    return sizes_.incoming ? piece(samples, all, range) : piece(samples, range, all);
  }

  i64 stack_bytes(const Piece& of, DType type) const {
    return of.samples.count * of.plane_size() * form_.hidden * size_of(type);
  }

  /// Where a piece starts in an array that has `bytes` for each pair.
  Ref corner(Ref array, const Piece& of, i64 bytes) const {
    return array +
           ((i64{of.samples.first} * sizes_.n + of.rows.first) * sizes_.n + of.columns.first) *
               bytes;
  }

  Ref corner(Ref activations, const Piece& of) const {
    return corner(activations, of, i64{form_.dim} * size_of(sizes_.type));
  }

  Ref mask_of(const Piece& of) const { return corner(kMask, of, size_of(sizes_.mask_type)); }

  Ref mask_parts_of(const Piece& of) const {
    return mask_parts_ + 4 * i64{of.samples.first} * sizes_.mask_parts();
  }

  Ref gains_of(Range lines) const { return gains_ + 4 * i64{lines.first}; }

  void reserve() {
    const Range samples{0, cuts_.samples};
    const Piece t = piece(samples, {0, cuts_.a_lines}, {0, cuts_.b_lines});
    b_offset_ = form_.parts * stack_bytes(lines(samples, t.rows), plane_type_);
    const i64 side_bytes =
        b_offset_ + form_.parts * stack_bytes(lines(samples, t.columns), plane_type_);
    sides_ = sizes_.saves ? kSavedPlanes : plan_.reserve("a and b", side_bytes);
    t_ = sizes_.saves ? kSavedPlanes + side_bytes : plan_.reserve("t", stack_bytes(t, t_type_));
    gates_ = stores_gate(config_) ? plan_.reserve("gates", cuts_.samples * t.plane_size() *
                                                               form_.gate_steps() * kStepK * 2)
                                  : t_;
    mask_parts_ = plan_.reserve("mask's sizes", 4 * i64{sizes_.batch} * sizes_.mask_parts());
    units_ =
        sizes_.saves ? kSavedUnits : plan_.reserve("units", 12 * i64{cuts_.samples} * form_.hidden);
    gains_ = plan_.reserve("lines' gains", 4 * i64{cuts_.samples} * sizes_.n);
    scratch_ = plan_.reserve("gemm scratch", kGemmScratchBytes);
    packed_ =
        sizes_.is_packed ? Ref{kFirstWeight} : plan_.reserve("packed weights", packed_bytes(form_));
  }

  int packing_of(Stage stage) const {
    if (stage.streams(config_)) return kStreamedPacking;
    return integer(config_, stage.parameter("CHUNK")) == kSmallChunk ? kSmallPacking
                                                                     : kLargePacking;
  }

  void prepare() {
    Launch launch = sizes_.is_packed
                        ? Launch{.kernel = {template_sources(),
                                            "trimul/kernels/mask.cuh",
                                            "hone::trimul_op::trimul_mask",
                                            {{"MASK", type_constant(sizes_.mask_type)}}},
                                 .grid = {0},
                                 .block = {kPackThreads}}
                        : sizes_.pack_launch(packed_, kFirstWeight, sizes_.mask_type,
                                             packing_of(kFront) | packing_of(kBack));
    launch.grid.x += i64{sizes_.batch} * sizes_.mask_parts();
    launch.arguments.insert(launch.arguments.end(),
                            {mask_parts_, kMask, sizes_.n * sizes_.n, sizes_.mask_parts()});
    plan_.add("pack", std::move(launch));
  }

  void add_whole(Range samples) {
    const Piece all = lines(samples, {0, sizes_.n});
    const i64 bytes = stack_bytes(all, plane_type_);
    add_front(sides_, all, 0, 2);
    add_rest({sides_, all, 2 * bytes}, {sides_ + bytes, all, 2 * bytes}, all);
  }

  void add_in_pieces(Range samples) {
    const auto add_side = [&](int side, Range range) {
      const Piece from = lines(samples, range);
      const Ref data = sides_ + side * b_offset_;
      add_front(data, from, side, 1);
      return Side{data, from, stack_bytes(from, plane_type_)};
    };
    for (const Range columns : ranges(sizes_.n, cuts_.b_lines)) {
      const Side b = add_side(1, columns);
      for (const Range rows : ranges(sizes_.n, cuts_.a_lines))
        add_rest(add_side(0, rows), b, piece(samples, rows, columns));
    }
  }

  /// The stage's parameters are among its constants.
  Launch tiled_launch(Stage stage, Config constants, const Piece& of,
                      std::vector<KernelArgument> arguments) const {
    constants.merge(stage_constants(config_, stage.prefix));
    arguments.insert(arguments.end(), {sizes_.n, of.samples.count, of.rows.count, of.columns.count,
                                       static_cast<int>(of.pitch)});
    const bool streams = stage.streams(config_);
    const int tiles = integer(constants, "GROUPS");
    const i64 cluster = streams ? integer(constants, "CLUSTER") : 1;
    if (streams) constants["CONSUMERS"] = tiles;
    const std::string name = std::string(streams ? "streamed_" : "") + stage.name;
    return {.kernel = sizes_.kernel(name, std::move(constants)),
            .grid = {ceil_div(of.pairs() / kWarpgroupRows, cluster * tiles) * cluster},
            .block = {i64{tiles + (streams ? 1 : 0)} * kWarpgroupThreads},
            .cluster = {cluster},
            .shared_bytes = kTileMemoryBytes + kBarrierMemoryBytes,
            .arguments = std::move(arguments),
            .persistent = true,
            .dependent = true};
  }

  TensorMap rows(Ref activations, const Piece& of) const {
    return rows_map(sizes_, corner(activations, of), of.samples.count, of.rows.count,
                    of.columns.count);
  }

  /// Without a stored gate it is a map that nothing uses.
  TensorMap gates_map(const Piece& of, Use use) const {
    return planes_map(gates_, of.pairs(), form_.gate_width(), use);
  }

  TensorMap packed_map(std::string_view cluster) const {
    return {packed_,
            DType::u8,
            {kSwizzleBytes, packed_bytes(form_) / kSwizzleBytes},
            {kSwizzleBytes},
            {kSwizzleBytes, kPanel / integer(config_, cluster)}};
  }

  KernelArgument planes(Ref base, DType type, const Piece& of, int stacks, int channels,
                        std::string_view pipeline) const {
    if (text(config_, pipeline) == "cp_async" || type == DType::f32) return base;
    const i64 channel_bytes = of.pairs() * size_of(type);
    return TensorMap{.base = base,
                     .type = type,
                     .extents = {of.pairs(), form_.hidden, stacks},
                     .stride_bytes = {channel_bytes, channel_bytes * form_.hidden},
                     .box = {kWarpgroupRows, channels, 1},
                     .swizzle_bytes = kSwizzleBytes};
  }

  void add_front(Ref data, const Piece& of, int first_side, int sides) {
    const Config constants = {{"PLANE", type_constant(plane_type_)},
                              {"MASK", type_constant(sizes_.mask_type)},
                              {"SIDES", sides},
                              {"STORES_GATE", stores_gate(config_) ? 1 : 0}};
    plan_.add("front", kFront.streams(config_)
                           ? streamed_front(constants, data, of, first_side, sides)
                           : general_front(constants, data, of, first_side, sides));
    add_rescale(data, of, first_side, sides);
  }

  Launch streamed_front(const Config& constants, Ref data, const Piece& of, int first_side,
                        int sides) const {
    return tiled_launch(
        kFront, constants, of,
        {planes_map(data, of.pairs(), sides * form_.hidden, Use::store), gates_map(of, Use::store),
         rows(kX, of), mask_of(of), packed_map("FRONT_CLUSTER"), packed_, mask_parts_of(of),
         sizes_.mask_parts(), first_side * streamed_packing(form_).side_chunks()});
  }

  Launch general_front(Config constants, Ref data, const Piece& of, int first_side,
                       int sides) const {
    const FrontLayout layout = front_layout(form_, config_, sides);
    constants["STAGES"] = layout.stream().stages();
    Launch launch = tiled_launch(kFront, std::move(constants), of,
                                 {planes(data, plane_type_, of, form_.parts * sides,
                                         layout.packing.chunk_channels(), "FRONT_PIPELINE"),
                                  gates_, corner(kX, of), mask_of(of), packed_, mask_parts_of(of),
                                  sizes_.mask_parts(), first_side * layout.packing.side_chunks()});
    launch.shared_bytes = layout.shared_bytes();
    return launch;
  }

  void add_rescale(Ref data, const Piece& of, int first_side, int sides) {
    // A small plane has little to share out, and there may be very many. An SM holds only one block
    // of the largest size.
    const bool is_crowded = of.samples.count * form_.hidden > device_.sm_count;
    const i64 threads = std::clamp<i64>(of.plane_size() / 8192 * 32, 32,
                                        kMostRescaleThreads / (is_crowded ? 2 : 1));
    const Range own = sizes_.incoming ? of.columns : of.rows;
    plan_.add("front",
              Launch{.kernel = sizes_.kernel("rescale", {{"PLANE", type_constant(plane_type_)},
                                                         {"MASK", type_constant(sizes_.mask_type)},
                                                         {"SIDES", sides}}),
                     .grid = {i64{of.samples.count} * form_.hidden},
                     .block = {threads},
                     .arguments = {units_, gains_of(own), data, packed_, mask_of(of),
                                   mask_parts_of(of), sizes_.mask_parts(), first_side,
                                   static_cast<int>(of.plane_size()), static_cast<int>(of.pitch),
                                   own.count, sizes_.incoming ? 1 : 0, sizes_.n},
                     .dependent = true});
  }

  void add_rest(const Side& a, const Side& b, const Piece& t) {
    add_contraction(a, b, t);
    if (!has_back_) return;
    const Config constants = {{"PLANE", type_constant(t_type_)},
                              {"RESIDUAL", sizes_.is_residual ? 1 : 0}};
    const Ref units = units_ + 8 * i64{t.samples.count} * form_.hidden;
    plan_.add("back", kBack.streams(config_) ? streamed_back(constants, t, units)
                                             : general_back(constants, t, units));
  }

  Launch streamed_back(Config constants, const Piece& t, Ref units) const {
    constants["STORES_GATE"] = stores_gate(config_) ? 1 : 0;
    return tiled_launch(kBack, std::move(constants), t,
                        {rows(kY, t), planes_map(t_, t.pairs(), form_.hidden, Use::load),
                         gates_map(t, Use::load), rows(kX, t), packed_map("BACK_CLUSTER"), packed_,
                         units, gains_of(t.rows), gains_of(t.columns)});
  }

  Launch general_back(Config constants, const Piece& t, Ref units) const {
    const BackLayout layout = back_layout(form_, config_, device_);
    constants.insert({{"READING", back_input(form_, config_)},
                      {"STAGES", layout.stream().stages()},
                      {"GATE_STAGES", layout.gate_stream().stages()}});
    Launch launch = tiled_launch(
        kBack, std::move(constants), t,
        {planes(t_, t_type_, t, 1, form_.hidden, "BACK_PIPELINE"), corner(kY, t), gates_,
         corner(kX, t), packed_, units, gains_of(t.rows), gains_of(t.columns)});
    launch.shared_bytes = layout.shared_bytes();
    return launch;
  }

  /// The padding of a and b is zero, and that of t, where it is left unwritten, reaches no output.
  void add_contraction(const Side& a, const Side& b, const Piece& t) {
    const WeightStream terms = Packing{form_, kSmallChunk}.of_t();
    const auto operand = [&](const Side& side, int part, bool transposed) {
      return Matrices{side.data + part * side.part_bytes, plane_type_, side.piece.pitch,
                      side.piece.plane_size(), transposed};
    };
    for (int term = 0; term < terms.terms(); ++term) {
      const Gemm product{.m = t.padded_rows(),
                         .n = round_up(t.columns.count, kWarpRows),
                         .k = round_up(sizes_.n, kWarpRows),
                         .batch = i64{t.samples.count} * form_.hidden,
                         .a = operand(a, terms.left_part(term), sizes_.incoming),
                         .b = operand(b, terms.weight_part(term), !sizes_.incoming),
                         .c = {t_, t_type_, t.pitch, t.plane_size()},
                         .alpha = double{kProductScale} / sizes_.n,
                         .beta = term == 0 ? 0.0 : 1.0,
                         .scratch = scratch_,
                         .scratch_bytes = kGemmScratchBytes};
      plan_.add("contraction", contraction(product, config_));
    }
  }

  const Sizes& sizes_;
  const Form& form_;
  const Config& config_;
  const DeviceInfo& device_;
  int padding_;
  Cuts cuts_;
  DType plane_type_;
  DType t_type_;
  Plan plan_;
  Ref sides_, t_, gates_, mask_parts_, units_, gains_, scratch_, packed_;
  i64 b_offset_ = 0;
  bool has_back_ = true;
};

}  // namespace

Plan fused_plan(const Sizes& sizes, const Config& config, const DeviceInfo& device) {
  return FusedPlanner(sizes, config, device).build(true);
}

Plan planes_plan(Sizes sizes, const DeviceInfo& device) {
  sizes.saves = true;
  // Then the default config stores no gate.
  sizes.is_residual = true;
  return FusedPlanner(sizes, make_default_config(sizes, device), device).build(false);
}

}  // namespace hone::trimul_op
