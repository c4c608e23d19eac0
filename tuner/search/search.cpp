#include "tuner/search/search.hpp"

#include "tuner/search/guided_search.hpp"
#include "tuner/search/sampler.hpp"

namespace hone {
namespace {

class RandomSearch : public Search {
 public:
  RandomSearch(const Domain& domain, std::uint64_t seed) : sampler_(domain, seed) {}

  std::optional<Point> propose() override { return sampler_.draw(); }
  bool adopt(Point& point) override { return sampler_.claim(point); }

 private:
  Sampler sampler_;
};

class ExhaustiveSearch final : public RandomSearch {
 public:
  explicit ExhaustiveSearch(const Domain& domain)
      : RandomSearch(domain, 0), domain_(domain), next_(Point(domain.axes.size())) {}

  std::optional<Point> propose() override {
    // So that a vast space with few valid points cannot hold up the time limit.
    constexpr int kMostSkipped = 2'000'000;
    while (listed_ < domain_.listed.size()) {
      if (Point point = domain_.listed[listed_++]; adopt(point)) return point;
    }
    for (int skipped = 0; domain_.listed.empty() && next_ && skipped < kMostSkipped; ++skipped) {
      Point point = *next_;
      if (!domain_.advance(*next_)) next_.reset();
      if (adopt(point)) return point;
    }
    return std::nullopt;
  }

 private:
  const Domain& domain_;
  std::size_t listed_ = 0;
  std::optional<Point> next_;
};

}  // namespace

std::unique_ptr<Search> make_search(Strategy strategy, const Domain& domain, std::uint64_t seed) {
  if (strategy == Strategy::exhaustive) return std::make_unique<ExhaustiveSearch>(domain);
  if (strategy == Strategy::random) return std::make_unique<RandomSearch>(domain, seed);
  return std::make_unique<GuidedSearch>(domain, seed);
}

}  // namespace hone
