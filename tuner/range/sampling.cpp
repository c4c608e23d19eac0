#include "tuner/range/sampling.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "cache/range.hpp"
#include "hone/error.hpp"

namespace hone {
namespace {

constexpr int kAllBits = 62;
constexpr int kAlignedBits = 3;
constexpr int kMostStepsUp = 64;
constexpr int kMostOnDiagonal = 8;
// Gaps narrower than these, in octaves, are left alone.
constexpr double kFinestWhereWinnersDiffer = 1.0 / 16;
constexpr double kFinestElsewhere = 1.0 / 4;
constexpr double kNegligibleLoss = 0.01;
// A wide gap may hide another winner, as whole waves of blocks come and go.
constexpr double kHiddenLoss = 0.02;
constexpr double kMostLoss = 0.2;

void add_new(std::vector<Config>& places, std::optional<Config> place) {
  if (place && std::find(places.begin(), places.end(), *place) == places.end())
    places.push_back(std::move(*place));
}

double squared_distance(const std::vector<double>& one, const std::vector<double>& other) {
  double sum = 0;
  for (std::size_t axis = 0; axis < one.size(); ++axis)
    sum += (one[axis] - other[axis]) * (one[axis] - other[axis]);
  return sum;
}

/// What a call at `here` would lose by following the ranking at `there`.
double loss_at(const RangeSample& here, const RangeSample& there) {
  const double best = *here.times_us[ranking_at(here).front()];
  for (const std::size_t member : ranking_at(there)) {
    if (here.times_us[member]) return std::min(*here.times_us[member] / best - 1, kMostLoss);
  }
  return kMostLoss;
}

}  // namespace

Sampling::Sampling(ShapeRange range, DeviceInfo device)
    : range_(std::move(range)), device_(std::move(device)) {
  // The op's own message says what is wrong with the least.
  if (landmarks().empty()) range_.op().default_config(range_.at(range_.corners().front()), device_);
}

bool Sampling::is_legal(const Config& sizes) const try {
  const Problem problem = range_.at(sizes);
  range_.op().default_config(problem, device_);
  return range_.contains(problem);
} catch (const Error&) {
  return false;
}

double Sampling::octaves() const {
  return octaves_between(range_.corners().front(), range_.corners().back());
}

Sampling::Position Sampling::position_of(const Config& sizes) const {
  Position position;
  for (const ShapeRange::Axis& axis : range_.axes())
    position.push_back(octaves_of(sizes.at(axis.field)));
  return position;
}

/// The axes take the shares in turn.
Sampling::Position Sampling::along(const std::vector<double>& shares) const {
  Position position;
  for (const ShapeRange::Axis& axis : range_.axes())
    position.push_back(std::lerp(octaves_of(axis.low), octaves_of(axis.high),
                                 shares[position.size() % shares.size()]));
  return position;
}

std::optional<Config> Sampling::snapped(const Position& position, int bits) const {
  const auto rounded = [&](i64 least_multiple, i64 steps_up) {
    Config sizes;
    for (const ShapeRange::Axis& axis : range_.axes()) {
      const double size = std::min(std::exp2(position[sizes.size()]) - 1, 0x1p62);
      const auto top_bit = static_cast<i64>(std::bit_floor(static_cast<std::uint64_t>(size)));
      const i64 multiple =
          round_up(std::max(top_bit >> (bits - 1), least_multiple), axis.multiple_of);
      const i64 near = std::llround(size / static_cast<double>(multiple)) * multiple;
      sizes[axis.field] = std::clamp(near + steps_up * axis.multiple_of, axis.low, axis.high);
    }
    return sizes;
  };
  // Constraints mostly ask for a multiple of a power of two, and now and then of something else.
  const double reach = std::exp2(std::ranges::max(position) - 1);
  for (i64 multiple = 1; multiple == 1 || static_cast<double>(multiple) <= reach; multiple *= 2) {
    if (Config sizes = rounded(multiple, 0); is_legal(sizes)) return sizes;
  }
  for (int steps = 1; steps <= kMostStepsUp; ++steps) {
    if (Config sizes = rounded(1, steps); is_legal(sizes)) return sizes;
  }
  return std::nullopt;
}

std::vector<Config> Sampling::anchors(int count) const {
  // With several axes, two of five searches are of lopsided problems.
  const int lopsided = range_.axes().size() > 1 && count >= 5 ? 2 : 0;
  const int on_diagonal = count - lopsided;
  std::vector<Config> places;
  for (int turn = 0; turn < on_diagonal; ++turn) {
    const int slot = (on_diagonal - 1) / 2 + (turn % 2 == 0 ? -turn / 2 : (turn + 1) / 2);
    add_new(places, snapped(along({(slot + 0.5) / on_diagonal}),
                            (on_diagonal - slot) % 2 == 1 ? kAllBits : kAlignedBits));
  }
  if (lopsided > 0) {
    add_new(places, snapped(along({0.2, 0.9}), kAlignedBits));
    add_new(places, snapped(along({0.9, 0.2}), kAllBits));
  }
  if (places.empty()) places.push_back(landmarks().front());
  return places;
}

std::vector<Config> Sampling::landmarks() const {
  std::vector<Config> places;
  for (const Config& corner : range_.corners())
    add_new(places, is_legal(corner) ? corner : snapped(position_of(corner), kAllBits));
  const double side = octaves() / std::sqrt(static_cast<double>(range_.axes().size()));
  const int steps = std::clamp(static_cast<int>(std::lround(side)), 2, kMostOnDiagonal);
  for (int step = 1; step < steps; ++step) add_new(places, snapped(along({1.0 * step / steps}), 1));
  return places;
}

std::optional<Config> Sampling::next(const std::vector<RangeSample>& samples) {
  std::vector<Position> positions;
  positions.reserve(samples.size());
  for (const RangeSample& sample : samples)
    given_.insert(positions.emplace_back(position_of(sample.sizes)));
  std::multimap<double, Position, std::greater<>> gaps;
  for (std::size_t a = 0; a < samples.size(); ++a) {
    for (std::size_t b = 0; b < a; ++b) {
      Position middle = positions[a];
      for (std::size_t axis = 0; axis < middle.size(); ++axis)
        middle[axis] = (middle[axis] + positions[b][axis]) / 2;
      // Two samples are neighbours if no third is nearer to their middle.
      const double clearance = 0.999 * squared_distance(middle, positions[a]);
      const auto is_nearer = [&](const Position& third) {
        return squared_distance(middle, third) < clearance;
      };
      if (std::ranges::any_of(positions, is_nearer)) continue;
      const double width = std::sqrt(squared_distance(positions[a], positions[b]));
      const double loss =
          std::max(loss_at(samples[a], samples[b]), loss_at(samples[b], samples[a]));
      if (width > (loss > kNegligibleLoss ? kFinestWhereWinnersDiffer : kFinestElsewhere))
        gaps.emplace(width * (loss + kHiddenLoss * std::max(width, 1.0)), std::move(middle));
    }
  }
  for (const auto& [stake, middle] : gaps) {
    if (!given_.insert(middle).second) continue;
    std::optional<Config> sizes = snapped(middle, kAllBits);
    if (sizes && (position_of(*sizes) == middle || given_.insert(position_of(*sizes)).second))
      return sizes;
  }
  return std::nullopt;
}

}  // namespace hone
