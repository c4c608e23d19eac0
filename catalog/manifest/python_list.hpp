#pragma once

#include "catalog/manifest/entry.hpp"

namespace hone::manifest {

/// The values of a list as Python writes it: a sum of [a, b], range(...), list(...) and
/// [expression for name in list]. Nothing is run.
std::vector<Value> read_python_list(const Entry& entry);

}  // namespace hone::manifest
