#include "tuner/stage_searcher.hpp"

#include <algorithm>

#include "tuner/search/variations.hpp"
#include "tuner/stopping_rule.hpp"

namespace hone {
namespace {

constexpr int kManyPending = 2;

/// Tells a search of the trials that it need not repeat, and returns those.
std::vector<int> share_trials(const TrialBook& book, const std::string& stage, Search& search,
                              const Domain& domain, const Config& base) {
  std::vector<int> shared;
  for (int position = 0; position < book.size(); ++position) {
    const Config& config = book[position].config;
    std::optional<Point> point = domain.point_of(config);
    if (!point || domain.config_at(*point, base) != config || !search.adopt(*point)) continue;
    search.report(*point, {book.cost(position, stage)});
    if (config != base) shared.push_back(position);
  }
  return shared;
}

/// What is left of the `opening` first, then variations of the `leader` if there is one, then
/// whatever the search proposes.
std::optional<Point> next_point(Search& search, const Domain& domain, std::span<Point>& opening,
                                const Config* leader) {
  while (!opening.empty()) {
    Point& point = std::exchange(opening, opening.subspan(1)).front();
    if (search.adopt(point)) return point;
  }
  if (leader != nullptr) {
    for (Point& point : variations_of(domain, *domain.point_of(*leader))) {
      if (search.adopt(point)) return point;
    }
  }
  return search.propose();
}

}  // namespace

/// What a search starts with: the hints, and as many more as keep the cores busy.
std::vector<Point> StageSearcher::openings(const Domain& domain, const Config& base) const {
  if (options_.strategy != Strategy::guided) return {};
  const int most =
      std::min(queue_.capacity() - kManyPending, options_.evaluations.value_or(1 << 30));
  return opening_points(domain, hints_, *domain.point_of(base), most);
}

void StageSearcher::prefetch(std::span<const std::string> stages, const Config& base) {
  for (const std::string& stage : stages) {
    const Domain domain = Domain::of_stage(space_, stage, base);
    for (const Point& point : openings(domain, base))
      queue_.prefetch(domain.config_at(point, base));
  }
}

std::vector<int> StageSearcher::search(const Task& task, Evaluator& evaluator) {
  const TrialBook& book = evaluator.setup().book;
  const auto cost = [&](int position) { return book.cost(position, task.stage); };
  const Config base = book[task.start].config;
  const bool is_guided = options_.strategy == Strategy::guided;
  // Asked for a number of evaluations, or for a yardstick, it does not end early.
  StoppingRule rule(task.time, is_guided && !options_.evaluations, task.roofline_us,
                    cost(task.start));
  const Domain domain = Domain::of_stage(space_, task.stage, base);
  const std::unique_ptr<Search> search = make_search(options_.strategy, domain, options_.seed);
  std::vector<int> tried = share_trials(book, task.stage, *search, domain, base);
  int leader = task.start;
  std::vector<Point> first_points = openings(domain, base);
  std::span<Point> opening = first_points;
  std::vector<double> latencies;
  for (int left = task.evaluations; !rule.says_stop();) {
    // A compile that would end too late for this stage is better spent on the next.
    const bool is_late =
        task.has_successor && !latencies.empty() && rule.time_left() < Seconds(median(latencies));
    for (; !is_late && !queue_.is_full() && left > 0; --left) {
      const TimeLedger::Entry entry = evaluator.setup().ledger.spend_on("choosing candidates");
      // With many compiles under way the model lacks their times, and a small change is as good a
      // bet.
      const bool varies =
          is_guided && queue_.size() >= kManyPending && (tried.empty() || left % 2 == 0);
      const std::optional<Point> point =
          next_point(*search, domain, opening, varies ? &book[leader].config : nullptr);
      if (!point) break;
      queue_.push(domain.config_at(*point, base));
    }
    if (queue_.size() == 0) break;
    if (const auto compiled = evaluator.next_compiled(!is_guided)) {
      const Clock::time_point began = Clock::now();
      tried.push_back(evaluator.evaluate(*compiled, task.stage));
      const Seconds effort = compiled->took / queue_.threads() + elapsed_since(began);
      search->report(*domain.point_of(compiled->config), {cost(tried.back()), effort.count()});
      rule.note(cost(tried.back()), elapsed_since(began));
      latencies.push_back(compiled->latency.count());
      if (cost(tried.back()) < cost(leader)) leader = tried.back();
      evaluator.setup().poll();
    }
  }
  return tried;
}

}  // namespace hone
