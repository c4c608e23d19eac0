#pragma once

#include <fmt/format.h>

#include <vector>

#include "cache/database.hpp"
#include "hone/error.hpp"

namespace hone {

/// Leaves out a row that cannot be understood, so that it neither hides the others nor keeps a new
/// tuning from replacing it.
template <class Read>
auto read_rows(Statement rows, const std::filesystem::path& path, Read read) {
  std::vector<decltype(read(rows))> all;
  while (rows.next()) {
    try {
      all.push_back(read(rows));
    } catch (const Error& error) {
      fmt::print(stderr, "hone: warning: skipping a damaged row of {}: {}\n", path.string(),
                 error.what());
    }
  }
  return all;
}

}  // namespace hone
