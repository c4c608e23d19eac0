#pragma once

#include <string_view>

#include "hone/tune.hpp"

namespace hone {

TrialStatus parse_trial_status(std::string_view name);

}  // namespace hone
