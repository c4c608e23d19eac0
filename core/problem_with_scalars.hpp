#pragma once

#include "hone/op/op.hpp"

namespace hone {

/// A problem whose scalars are not all at their samples.
class ProblemWithScalars {
 public:
  ProblemWithScalars(const Problem& problem, const Config& scalars)
      : op_(scalars.empty() ? nullptr : problem.op().with_scalars(scalars)),
        problem_(op_ ? Problem::parse(*op_, problem.to_string()) : problem) {}

  /// It lasts as long as this does.
  const Problem& problem() const { return problem_; }
  Space space(const DeviceInfo& device) const { return problem_.op().space(problem_, device); }
  Config default_config(const DeviceInfo& device) const {
    return problem_.op().default_config(problem_, device);
  }

 private:
  std::shared_ptr<const Op> op_;
  Problem problem_;
};

}  // namespace hone
