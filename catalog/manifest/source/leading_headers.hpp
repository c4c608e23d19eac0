#pragma once

#include "catalog/manifest/source/source_files.hpp"

namespace hone::manifest {

/// The toolkit's headers and the libraries that a source includes before it says anything that
/// could change their meaning. They are the same in every config, so they can be precompiled.
std::vector<std::string> leading_headers(const SourceFiles& files, std::size_t index,
                                         const MacroValues& macros);

}  // namespace hone::manifest
