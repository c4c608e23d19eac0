#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hone {

/// A 128-bit digest in hexadecimal, the same on every machine. It guards against accidents only.
std::string digest(std::string_view bytes);

/// As above; moving a boundary between the parts changes it.
std::string digest(const std::vector<std::string_view>& parts);

}  // namespace hone
