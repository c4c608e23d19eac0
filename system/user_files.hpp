// Reads the files that people hand to hone.
#pragma once

#include <filesystem>
#include <string>

#include "hone/op/integers.hpp"

namespace hone {

/// Its bytes, unzipped if it is gzipped. Throws as soon as there are more than `limit`.
std::string read_bytes(const std::filesystem::path& path, i64 limit);

/// The same as UTF-8 with no byte order mark, and with lines that end in a plain line feed. A
/// gzip that unzips to far more than text could is refused too.
std::string read_text(const std::filesystem::path& path, i64 limit);

}  // namespace hone
