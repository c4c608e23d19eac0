#pragma once

#include "tuner/evaluator.hpp"
#include "tuner/search/search.hpp"

namespace hone {

/// Searches the parameters of one stage at a time, and keeps the compile queue full meanwhile.
class StageSearcher {
 public:
  struct Task {
    std::string stage;
    int start;  ///< The trial that has the other stages' parameters.
    Seconds time;
    int evaluations;
    std::optional<double> roofline_us;
    bool has_successor;
  };

  /// `hints` are the winners for nearby shapes and on other devices.
  StageSearcher(const Space& space, const TuneOptions& options, std::vector<Config> hints,
                CompileQueue& queue)
      : space_(space), options_(options), hints_(std::move(hints)), queue_(queue) {}

  /// Has idle cores compile what the searches of these stages will open with.
  void prefetch(std::span<const std::string> stages, const Config& base);

  /// Returns the positions of the stage's candidates.
  std::vector<int> search(const Task& task, Evaluator& evaluator);

 private:
  std::vector<Point> openings(const Domain& domain, const Config& base) const;

  const Space& space_;
  const TuneOptions& options_;
  std::vector<Config> hints_;
  CompileQueue& queue_;
};

}  // namespace hone
