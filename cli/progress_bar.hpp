#pragma once

#include <string>

#include "hone/tune.hpp"
#include "system/deadline.hpp"

namespace hone::cli {

/// One line on standard error that is redrawn in place. In a log it is a new line now and then.
class ProgressBar {
 public:
  ProgressBar();
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void show(const TuneProgress& progress);

 private:
  bool is_terminal_;
  Clock::time_point last_shown_ = Clock::now();
};

}  // namespace hone::cli
