#pragma once

#include "hone/dispatcher.hpp"
#include "runtime/runtime.hpp"

namespace hone {

inline Runtime& runtime_of(const Dispatcher& dispatcher) { return *dispatcher.runtime_; }

}  // namespace hone
