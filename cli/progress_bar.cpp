#include "cli/progress_bar.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "cli/output.hpp"

namespace hone::cli {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";
constexpr int kBarWidth = 20;

}  // namespace

ProgressBar::ProgressBar() : is_terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() {
  if (is_terminal_) std::fputs(kClearLine, stderr);
}

void ProgressBar::show(const TuneProgress& progress) {
  if (elapsed_since(last_shown_) < Seconds(is_terminal_ ? 0.1 : 5)) return;
  last_shown_ = Clock::now();
  const std::string filled(static_cast<std::size_t>(progress.fraction * kBarWidth), '#');
  fmt::print(stderr, "{}  [{:-<{}}] {:3} trials, best {} us  {}{}", is_terminal_ ? kClearLine : "",
             filled, kBarWidth, progress.trials, format_us(progress.best_us), progress.stage,
             is_terminal_ ? "" : "\n");
}

}  // namespace hone::cli
