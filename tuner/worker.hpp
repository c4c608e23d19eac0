#pragma once

#include "core/op.hpp"

namespace hone {

/// The main function of the process that runs candidates. It answers a WorkerClient, one line of
/// JSON for each, until that goes away. Returns the exit status.
int serve_as_worker(const OpRegistry& ops);

}  // namespace hone
