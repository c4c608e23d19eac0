#include "templates/qr/plan/strips.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "core/config.hpp"
#include "hone/op/steps.hpp"

namespace hone::qr_op {
namespace {

constexpr int kMostHeld = 4;
constexpr int kMostWarps = 16;
constexpr i64 kSmallGroup = 128;

constexpr int kMostRegisters = 255;
// Each of an SM's four schedulers has this many for a lane.
constexpr int kLaneRegisters = 512;
// A tile takes 32 registers, and the work on it about this many more.
constexpr int kWorkingRegisters = 64;

int tiles_across(int count) { return static_cast<int>(ceil_div(count, kSide)); }

Config strips_config(int held, int cluster) {
  return {{"HELD", held},
          {"CLUSTER", cluster},
          {"REGISTERS", kMostRegisters},
          {"GROUP", 0},
          {"PARTS", 2}};
}

int largest_cluster(const DeviceInfo& device) {
  return device.has_clusters() ? kLargestCluster : 1;
}

}  // namespace

Strips::Strips(int rows, const Config& config, bool keeps_rows)
    : tile_rows_(std::max(tiles_across(rows), 1)),
      held_(integer(config, "HELD")),
      cluster_(integer(config, "CLUSTER")),
      warps_(static_cast<int>(ceil_div(tile_rows_, held_ * cluster_))),
      parts_(integer(config, "PARTS")),
      registers_(integer(config, "REGISTERS")),
      group_(integer(config, "GROUP")),
      keeps_rows_(keeps_rows) {}

bool Strips::fits_registers() const {
  return registers_ >= kSide * held_ + kWorkingRegisters && warps_ <= kMostWarps &&
         ceil_div(warps_, 4) * registers_ <= kLaneRegisters;
}

int Strips::shared_bytes() const { return team_shared_bytes(held_, warps_, cluster_); }

bool Strips::fits_shared_memory(const DeviceInfo& device) const {
  return shared_bytes() <= device.shared_bytes_per_block;
}

bool Strips::fits(const DeviceInfo& device) const {
  return fits_registers() && fits_shared_memory(device) && (cluster_ == 1 || warps_ >= 2);
}

bool Strips::can_hold(int rows, const DeviceInfo& device) {
  for (int cluster = 1; cluster <= largest_cluster(device); ++cluster) {
    if (Strips(rows, strips_config(kMostHeld, cluster)).fits(device)) return true;
  }
  return false;
}

Space Strips::space(int rows, bool may_round, const DeviceInfo& device) {
  std::vector<Value> clusters;
  for (int blocks = 1; blocks <= largest_cluster(device); ++blocks) clusters.emplace_back(blocks);
  std::vector<Value> parts = {2};
  if (may_round) parts.emplace_back(1);
  const auto rule = [rows](std::function<bool(const Strips&)> holds) {
    return [rows, holds = std::move(holds)](const Config& config) { return holds({rows, config}); };
  };
  return {{{"HELD",
            "",
            "tiles of 32x32 in each warp's registers; the warps follow from it",
            {1, 2, 3, 4}},
           {"CLUSTER", "", "blocks that share a strip", clusters},
           {"REGISTERS",
            "",
            "for each thread, which sets how many blocks share an SM",
            {96, 128, 168, kMostRegisters}},
           {"GROUP",
            "order",
            "matrices that are worked on side by side; 0 for all",
            {kSmallGroup, 256, 0}},
           {"PARTS", "", "fp16 numbers that stand for each operand of an update", parts, true}},
          {{"the tiles fit the registers", rule(&Strips::fits_registers)},
           {"a panel fits shared memory",
            rule([device](const Strips& team) { return team.fits_shared_memory(device); })},
           {"each block of a cluster has at least two warps",
            rule([](const Strips& team) { return team.cluster_ == 1 || team.warps_ >= 2; })},
           {"a warp has no more room than there are tiles",
            rule([](const Strips& team) { return team.held_ <= team.tile_rows_; })}}};
}

// The constants are microseconds, fitted to an H200's times for some 700 shapes. Only the order
// that they give the teams matters.
double Strips::expected_time(const View& widest, Work work, const DeviceInfo& device) const {
  const double strips = std::max(tiles_across(widest.columns), 1);
  const double panels = std::min<double>(strips, tile_rows_);
  const double applied = panels * (1 - panels / strips / 2);

  // Sums between blocks cost the most, and then a second warp on each scheduler.
  const double to_factor = 5 + 2.5 * held_ + (cluster_ > 1 ? 5.7 : 0) + (warps_ > 4 ? 3.7 : 0);
  const double to_apply = 0.46 * held_ + 0.16 * warps_ + 0.14 * cluster_;
  const double to_start_q = 9 * to_apply;
  double critical_path = 0;
  double mean_strip = 0;
  if (work.factors) {
    critical_path += panels * (to_factor + to_apply);
    mean_strip += to_factor * panels / strips + applied * to_apply;
  }
  if (work.forms_q) {
    critical_path += to_start_q + panels * to_apply;
    mean_strip += to_start_q + applied * to_apply;
  }

  constexpr int kReservedBytes = 1024;
  const int blocks_on_an_sm = std::min(
      4 * (kLaneRegisters / registers_) / warps_,
      (device.shared_bytes_per_block + kReservedBytes) / (shared_bytes() + kReservedBytes));
  // Blocks that share an SM slow each other somewhat.
  const double blocks_at_once = device.sm_count * std::pow(blocks_on_an_sm, 0.75);
  const double blocks = static_cast<double>(widest.batch) * strips * cluster_;
  return std::hypot(critical_path, blocks * mean_strip / blocks_at_once);
}

Config Strips::default_config(const View& widest, Work work, const DeviceInfo& device) {
  std::optional<std::pair<double, Config>> best;
  for (int cluster = 1; cluster <= largest_cluster(device); ++cluster) {
    for (int held = 1; held <= kMostHeld; ++held) {
      Config config = strips_config(held, cluster);
      const Strips team(widest.rows, config);
      if (!team.fits(device) || held > team.tile_rows_) continue;
      // So thin a block gains nothing, and comes after the same team in fewer blocks.
      if (cluster > 1 && team.warps_ < 3 && best) continue;
      const double time = team.expected_time(widest, work, device);
      if (!best || time < best->first) best.emplace(time, std::move(config));
    }
  }
  if (!best) throw std::logic_error("no team can hold the matrix");
  // No strip of Q waits for another, so a large batch can go in groups whose panels stay in L2.
  if (!work.factors && widest.batch > 2 * kSmallGroup) best->second["GROUP"] = kSmallGroup;
  return best->second;
}

// Panels are padded to whole tiles, which for small matrices can be far more than the input. The
// batch then takes turns with a workspace of a fitting size.
Plan Strips::in_rounds(const View& input, int widest, int panels,
                       const std::function<void(Plan&, const Round&)>& add_steps) const {
  constexpr i64 kSmallWorkspace = 12'000'000;
  constexpr i64 kMostBlocks = (i64{1} << 31) - 1;
  const i64 each = packed_panel_offset(panels, tile_rows_, parts_);
  const i64 allowed = std::max(kSmallWorkspace, input.elements() * size_of(input.type) * 7 / 5);
  const i64 most = std::clamp<i64>(allowed / std::max<i64>(each, 1), 1,
                                   kMostBlocks / (i64{tiles_across(widest)} * cluster_));
  const i64 size = ceil_div(input.batch, ceil_div(input.batch, most));

  Plan plan;
  const Ref packed = plan.reserve("panels", size * each);
  const Ref counters = plan.reserve("counters", panels > 0 ? (size + 1) * 4 : 0);
  for (i64 first = 0; first < input.batch; first += size) {
    add_steps(plan, {first, std::min(size, input.batch - first), packed, counters});
  }
  return plan;
}

Launch Strips::launch(const char* file, const char* entry, const View& strips_of,
                      std::vector<KernelArgument> arguments) const {
  return {.kernel = {template_sources(),
                     file,
                     qr_entry(entry),
                     {{"HELD", held_},
                      {"WARPS", warps_},
                      {"CLUSTER", cluster_},
                      {"PARTS", parts_},
                      {"REGISTERS", registers_},
                      {"KEEPS_ROWS", keeps_rows_ ? 1 : 0},
                      {"COLUMN_MAJOR", strips_of.column_major ? 1 : 0}}},
          .grid = {strips_of.batch * tiles_across(strips_of.columns) * cluster_},
          .block = {i64{32} * warps_},
          .cluster = {cluster_},
          .shared_bytes = shared_bytes(),
          .arguments = std::move(arguments)};
}

int Strips::group_of(const Round& round) const {
  return static_cast<int>(group_ == 0 ? round.count : std::min<i64>(group_, round.count));
}

void Strips::add_factor(Plan& plan, const Round& round, const View& out, std::optional<Ref> tau,
                        const View& a, int published) const {
  const View from = a.members(round.first, round.count);
  const View to = out.members(round.first, round.count);
  const i64 tau_offset = round.first * std::min(a.rows, a.columns) * size_of(a.type);
  Launch factor = launch("qr/kernels/factor.cuh", "qr_factor", from,
                         {to.data, to.leading, to.matrix_stride, tau ? *tau + tau_offset : to.data,
                          from.data, from.leading, from.matrix_stride, round.panels, round.counters,
                          static_cast<int>(round.count), group_of(round), a.rows, a.columns,
                          out.rows, published, tau ? 1 : 0});
  factor.dependent = published > 0;
  // A lone strip is all fp32, and is quicker without the code for wide panels.
  if (published == 0) factor.kernel.constants["KEEPS_ROWS"] = 0;
  if (published > 0) plan.add("factor", clear_step(round.counters, round.count + 1));
  plan.add("factor", std::move(factor));
}

Launch Strips::form_step(const Round& round, const View& q, int panels) const {
  const View to = q.members(round.first, round.count);
  return launch("qr/kernels/form_q.cuh", "qr_form", to,
                {to.data, to.leading, to.matrix_stride, round.panels, static_cast<int>(round.count),
                 group_of(round), q.rows, q.columns, panels});
}

Plan Strips::geqrf(const View& h, Ref tau, const View& a) const {
  const int published = std::min(tile_rows_, tiles_across(a.columns) - 1);
  return in_rounds(a, a.columns, published, [&](Plan& plan, const Round& round) {
    add_factor(plan, round, h, tau, a, published);
  });
}

Plan Strips::orgqr(const View& q, const View& h, Ref tau) const {
  const int panels = tiles_across(h.columns);
  return in_rounds(q, q.columns, panels, [&](Plan& plan, const Round& round) {
    const View from = h.members(round.first, round.count);
    if (panels > 0) {
      plan.add("pack", launch("qr/kernels/pack.cuh", "qr_pack", from,
                              {round.panels, from.data, from.leading, from.matrix_stride,
                               tau + round.first * h.columns * size_of(h.type),
                               static_cast<int>(round.count), h.rows, h.columns}));
    }
    plan.add("form", form_step(round, q, panels));
  });
}

Plan Strips::qr(const std::optional<View>& q, const View& r, const View& a) const {
  const int published = std::min(tile_rows_, tiles_across(a.columns) - (q ? 0 : 1));
  const int widest = std::max(a.columns, q ? q->columns : 0);
  return in_rounds(a, widest, published, [&](Plan& plan, const Round& round) {
    if (a.columns > 0) add_factor(plan, round, r, std::nullopt, a, published);
    if (q) plan.add("form", form_step(round, *q, published));
  });
}

}  // namespace hone::qr_op
