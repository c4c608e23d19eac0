#include "core/trial.hpp"

#include <algorithm>
#include <array>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone {
namespace {

constexpr std::array<std::string_view, 6> kStatusNames = {
    "ok", "wrong", "compile_error", "launch_error", "crashed", "timeout"};

}  // namespace

std::string_view to_string(TrialStatus status) {
  return kStatusNames[static_cast<std::size_t>(status)];
}

TrialStatus parse_trial_status(std::string_view name) {
  const auto* found = std::find(kStatusNames.begin(), kStatusNames.end(), name);
  if (found == kStatusNames.end()) reject("unknown trial status {}", quote(name));
  return static_cast<TrialStatus>(found - kStatusNames.begin());
}

}  // namespace hone
