// The ops that a process knows: hone's own, those of manifests, and those that it registers.
#pragma once

#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include "hone/export.hpp"

namespace hone {

class Op;
struct Signature;

/// Reads a kernel manifest and its sources as they are now. Like every op here, the result lives
/// until the process ends.
HONE_API const Op& load_manifest(const std::filesystem::path& path);

/// Adds an op that is described in C++: see <hone/op/op.hpp>.
HONE_API const Op& register_op(std::unique_ptr<Op> op);

/// A built-in or registered op. A name that ends in .json is read with load_manifest(), each time.
HONE_API const Op& find_op(std::string_view name);

/// The op as it was when a tracer met it. `name` is Op::manifest(), or else Op::name(). Throws if
/// this process has not loaded that edition, and the files now hold another.
HONE_API const Op& find_edition(std::string_view name, std::string_view edition);

/// All the ways to call hone's own ops.
HONE_API std::vector<const Signature*> builtin_signatures();

/// Only its own program knows a registered op, so the tuner starts that as its worker. Call this
/// at the start of main(), once the ops are registered. In a worker it does not return.
HONE_API void serve_if_worker(int argc, char** argv);

}  // namespace hone
