#include "tuner/search/sampler.hpp"

#include <algorithm>

namespace hone {
namespace {

constexpr double kMostToList = 20'000;
constexpr int kBlindDraws = 64;
constexpr int kMostDraws = 20'000;
constexpr int kMostPositionsAround = 32;
constexpr int kRepeatsIfScarce = 16;
constexpr int kRepairs = 8;

}  // namespace

Sampler::Sampler(const Domain& domain, std::uint64_t seed)
    : domain_(domain),
      random_(seed),
      is_listed_(!domain.listed.empty() || domain.volume() <= kMostToList),
      undrawn_(domain.listed) {
  if (!is_listed_ || !undrawn_.empty()) return;
  Point point(domain.axes.size());
  do {
    if (Point moved = point; domain.admit(moved) && moved == point) undrawn_.push_back(point);
  } while (domain.advance(point));
}

bool Sampler::claim(Point& point) {
  if (claimed_.contains(point) || !domain_.admit(point) || !claimed_.insert(point).second)
    return false;
  if (!is_listed_ && trail_.size() < kMostDraws) trail_.push_back(point);
  return true;
}

void Sampler::release(const Point& point) {
  claimed_.erase(point);
  if (is_listed_ || is_scarce_) undrawn_.push_back(point);
}

std::optional<Point> Sampler::draw() { return draw(kMostDraws); }

std::optional<Point> Sampler::draw_if_plenty() {
  std::optional<Point> point = draw(is_scarce_ ? 0 : kRepeatsIfScarce);
  is_scarce_ |= !point;
  return point;
}

std::optional<Point> Sampler::draw(int most_repeats) {
  while (!undrawn_.empty()) {
    std::swap(undrawn_[below(undrawn_.size())], undrawn_.back());
    Point point = std::move(undrawn_.back());
    undrawn_.pop_back();
    if (claimed_.insert(point).second) return point;
  }
  for (int attempt = 0; !is_listed_ && attempt < kMostDraws && most_repeats > 0; ++attempt) {
    // Where blind draws keep failing, it stops wasting time on them.
    const bool walks =
        attempt >= (blind_failures_ > kMostDraws ? 1 : kBlindDraws) && !trail_.empty();
    blind_failures_ += walks ? 0 : 1;
    Point point = walks ? trail_[below(trail_.size())] : Point(domain_.axes.size());
    for (std::size_t axis = 0; axis < point.size(); ++axis) {
      if (!walks || below(point.size()) < 2) point[axis] = any_position(axis);
    }
    if (claim(point)) {
      if (!walks) blind_failures_ = 0;
      return point;
    }
    if (!walks && claimed_.contains(point)) --most_repeats;
  }
  return std::nullopt;
}

/// All the others, or on a long axis the closest and some from anywhere.
std::vector<std::uint16_t> Sampler::positions_around(std::size_t axis, int centre) {
  const auto length = static_cast<int>(domain_.axes[axis].values.size());
  const int reach = length <= kMostPositionsAround ? length : kMostPositionsAround / 4;
  std::vector<std::uint16_t> positions;
  for (int at = std::max(centre - reach, 0); at < std::min(centre + reach + 1, length); ++at) {
    if (at != centre) positions.push_back(at);
  }
  while (reach < length && positions.size() < kMostPositionsAround)
    positions.push_back(any_position(axis));
  return positions;
}

std::vector<Point> Sampler::neighbours(const Point& centre) {
  std::vector<Point> found;
  for (std::size_t axis = 0; axis < centre.size(); ++axis) {
    for (const std::uint16_t position : positions_around(axis, centre[axis])) {
      for (int attempt = 0; attempt <= kRepairs; ++attempt) {
        Point point = centre;
        if (const std::size_t other = below(centre.size()); attempt > 0)
          point[other] = any_position(other);
        point[axis] = position;
        if (claim(point)) found.push_back(point);
        if (claimed_.contains(point)) break;
      }
    }
  }
  return found;
}

}  // namespace hone
