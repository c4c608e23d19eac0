#pragma once

#include "cli/tune_jobs.hpp"

namespace hone::cli {

/// Replaces the jobs whose problems differ only in their sizes with one, for the least range that
/// has them all. Sizes that are equal in all of them stay so.
std::vector<Job> gathered_into_ranges(const std::vector<Job>& jobs);

}  // namespace hone::cli
