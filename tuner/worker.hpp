#pragma once

#include "hone/op/op.hpp"

namespace hone {

/// From an op's name, or the path of its manifest.
using OpFinder = std::function<const Op&(std::string_view)>;

/// Whether a tuner started this process.
bool has_tuner_link();

/// The main function of the process that runs or compiles candidates. It answers a WorkerClient,
/// one line of JSON for each, until that goes away. Returns the exit status.
int serve_as_worker(const OpFinder& find);

}  // namespace hone
