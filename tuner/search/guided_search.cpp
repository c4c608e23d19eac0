#include "tuner/search/guided_search.hpp"

#include <numbers>

namespace hone {
namespace {

constexpr int kRandomStarts = 3;
constexpr std::size_t kPoolSize = 2000;
constexpr double kRebuildGrowth = 1.15;
constexpr int kLeaders = 3;  ///< A trial among so many of the best has its neighbours pooled.
constexpr int kClimbs = 2;
constexpr double kSpeedPower = 1.5;
// The model is surer than it should be, since it takes its own fitted weights as known.
constexpr double kDoubt = 3;
// Powers of two are tried first. This lean toward them fades as the trials come in.
constexpr float kLean = 20;

// These bound the time that a proposal takes, however long the search goes on.
constexpr std::size_t kMostFitted = 80;
constexpr std::size_t kMostRemembered = 160;

/// To a mean of 0 and a variance of 1.
void standardise(std::vector<std::optional<double>>& values, bool scales) {
  double count = 0;
  double sum = 0;
  double squares = 0;
  for (const std::optional<double> value : values) {
    count += value ? 1 : 0;
    sum += value.value_or(0);
    squares += value.value_or(0) * value.value_or(0);
  }
  const double mean = sum / count;
  const double spread = scales ? std::sqrt(std::max(squares / count - mean * mean, 1e-12)) : 1;
  for (std::optional<double>& value : values) {
    if (value) value = (*value - mean) / spread;
  }
}

/// The mean of max(0, x), for a normal x.
float expected_gain(float mean, float spread) {
  const float z = mean / spread;
  // Far out the two terms cancel, and only the order matters.
  if (z < -5) return 1e-9F * spread / (z * z);
  constexpr float kRootHalf = 1 / std::numbers::sqrt2_v<float>;
  return mean * std::erfc(-z * kRootHalf) / 2 +
         spread * std::exp(-z * z / 2) * kRootHalf * std::numbers::inv_sqrtpi_v<float>;
}

template <class Key>
std::vector<std::size_t> best_first(std::size_t count, Key key) {
  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](std::size_t a, std::size_t b) { return key(a) > key(b); });
  return order;
}

}  // namespace

GuidedSearch::GuidedSearch(const Domain& domain, std::uint64_t seed)
    : sampler_(domain, seed), similarity_(domain), surrogate_(similarity_) {}

bool GuidedSearch::adopt(Point& point) {
  if (!sampler_.claim(point)) {
    const std::vector<Point>& pool = surrogate_.candidates();
    const auto found = std::find(pool.begin(), pool.end(), point);
    if (found == pool.end()) return false;
    surrogate_.remove_candidate(found - pool.begin());
  }
  start(point);
  return true;
}

void GuidedSearch::start(const Point& point) {
  trials_.push_back({point});
  surrogate_.add_trial(point);
}

void GuidedSearch::report(const Point& point, Outcome outcome) {
  const auto is_it = [&](const Tried& trial) { return trial.point == point; };
  std::find_if(trials_.begin(), trials_.end(), is_it)->outcome = outcome;
  ++reports_;
  const auto faster = std::count_if(trials_.begin(), trials_.end(), [&](const Tried& other) {
    return other.outcome && other.outcome->time < outcome.time;
  });
  if (faster < kLeaders && next_rebuild_ > 0) surrogate_.add_candidates(sampler_.neighbours(point));
}

std::optional<Point> GuidedSearch::propose() {
  if (reports_ < kRandomStarts && next_rebuild_ == 0) {
    std::optional<Point> point = sampler_.draw();
    if (point) start(*point);
    return point;
  }
  if (reports_ >= next_rebuild_ || surrogate_.candidates().empty()) rebuild();
  if (surrogate_.candidates().empty()) return std::nullopt;

  // The pool is only a sample, so it climbs from the best of that.
  std::size_t best = 0;
  float best_gain = -1;
  for (std::size_t climb = 0, first = 0; climb <= kClimbs; ++climb) {
    const std::vector<float> gains = promise(first);
    const auto top = std::max_element(gains.begin(), gains.end());
    if (top == gains.end() || *top <= best_gain) break;
    best = first + (top - gains.begin());
    best_gain = *top;
    first = surrogate_.candidates().size();
    surrogate_.add_candidates(sampler_.neighbours(surrogate_.candidates()[best]));
  }
  Point point = surrogate_.remove_candidate(best);
  start(point);
  return point;
}

// Speed, not time: it tells the good apart, and makes the bad and the failed all much alike.
GuidedSearch::Values GuidedSearch::scores() const {
  double least = std::numeric_limits<double>::max();
  for (const Tried& trial : trials_)
    least = std::min(least, trial.outcome.value_or(Outcome{least}).time);
  Values speeds;
  for (const Tried& trial : trials_)
    speeds.push_back(trial.outcome
                         ? std::optional(std::pow(least / trial.outcome->time, kSpeedPower))
                         : std::nullopt);
  standardise(speeds, true);
  return speeds;
}

GuidedSearch::Values GuidedSearch::efforts() const {
  Values logarithms;
  for (const Tried& trial : trials_) {
    const bool is_known = trial.outcome && trial.outcome->effort > 0;
    logarithms.push_back(is_known ? std::optional(std::log(trial.outcome->effort)) : std::nullopt);
  }
  standardise(logarithms, false);
  return logarithms;
}

/// For each candidate from `first` on.
std::vector<float> GuidedSearch::promise(std::size_t first) const {
  const Values known = scores();
  const auto best = static_cast<float>(std::max_element(known.begin(), known.end())->value_or(0));
  auto [gains, variance] = surrogate_.forecast(known, first);
  const Values spent = efforts();
  const bool knows_efforts = std::max_element(spent.begin(), spent.end())->has_value();
  const std::vector<float> log_efforts =
      knows_efforts ? surrogate_.forecast(spent, first).means : std::vector<float>(gains.size());
  const float lean = kLean / static_cast<float>(reports_);
  for (std::size_t at = 0; at < gains.size(); ++at) {
    const float spread =
        std::sqrt(static_cast<float>(kDoubt * variance) * surrogate_.uncertainty(first + at));
    const auto awkwardness =
        static_cast<float>(similarity_.awkwardness(surrogate_.candidates()[first + at]));
    // Effort counts by its root, since it is forecast only roughly.
    gains[at] = expected_gain(gains[at] - best, spread) *
                std::exp(-lean * awkwardness - log_efforts[at] / 2);
  }
  return gains;
}

/// The most promising half of the pool, and new random points.
std::vector<Point> GuidedSearch::renewed_pool() {
  const std::vector<float> gains = promise();
  const std::size_t size = kPoolSize * kMostFitted / std::max(trials_.size(), kMostFitted);
  std::vector<Point> pool;
  for (const std::size_t at : best_first(gains.size(), [&](std::size_t i) { return gains[i]; })) {
    const Point& point = surrogate_.candidates()[at];
    pool.size() < size / 2 ? pool.push_back(point) : sampler_.release(point);
  }
  while (pool.size() < size) {
    std::optional<Point> point = pool.empty() ? sampler_.draw() : sampler_.draw_if_plenty();
    if (!point) break;
    pool.push_back(std::move(*point));
  }
  return pool;
}

/// Leaves the pending trials first, then the best half, then the others in a scattered order.
void GuidedSearch::forget_dull_trials() {
  const auto time = [](const Tried& trial) { return trial.outcome ? trial.outcome->time : 0; };
  std::stable_sort(trials_.begin(), trials_.end(),
                   [&](const Tried& a, const Tried& b) { return time(a) < time(b); });
  const auto pending = std::count_if(trials_.begin(), trials_.end(),
                                     [](const Tried& trial) { return !trial.outcome; });
  std::sort(trials_.begin() + std::min<std::ptrdiff_t>(pending + std::ptrdiff_t{kMostFitted / 2},
                                                       std::ssize(trials_)),
            trials_.end(), [](const Tried& a, const Tried& b) {
              return PointHash()(a.point) < PointHash()(b.point);
            });
  trials_.resize(std::min(trials_.size(), pending + kMostRemembered));
  std::rotate(trials_.begin(), trials_.begin() + pending, trials_.end());
}

void GuidedSearch::rebuild() {
  std::vector<Point> pool = renewed_pool();
  forget_dull_trials();
  const Values known = scores();
  std::vector<Point> points;
  std::vector<double> values;
  for (std::size_t at = 0; at < std::min(known.size(), kMostFitted) && known[at]; ++at) {
    points.push_back(trials_[at].point);
    values.push_back(*known[at]);
  }
  similarity_.fit(points, values);

  surrogate_ = Surrogate(similarity_);
  for (const Tried& trial : trials_) surrogate_.add_trial(trial.point);
  for (Point& point : sampler_.neighbours(trials_.front().point)) pool.push_back(std::move(point));
  surrogate_.add_candidates(std::move(pool));
  next_rebuild_ = std::min(static_cast<int>(reports_ * kRebuildGrowth) + 1,
                           reports_ + static_cast<int>(kMostRemembered) / 4);
}

}  // namespace hone
