#pragma once

#include "catalog/manifest/source/source_files.hpp"

namespace hone::manifest {

/// A user's file as the compiler gets it, with every line at its own number. Parameters reach a
/// source as macros, which would also replace what merely shares their names. So they are undefined
/// within a template that has such a parameter and within the toolkit's headers. Where the file
/// gives one a value of its own there is an #error, which the compiler reaches or does not.
std::string with_macros_guarded(const SourceFile& file, const MacroValues& macros);

}  // namespace hone::manifest
