#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/integers.hpp"

namespace hone {

std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
bool equal_ignoring_case(std::string_view a, std::string_view b);
bool is_identifier(std::string_view text);

/// The user's text in quotes, cut short and with control characters escaped, for a message.
std::string quote(std::string_view text);

/// "did you mean 'x'? Known: x, y" for a name that is not among `known`.
std::string suggest(std::string_view name, const std::vector<std::string>& known);

/// "1.5 GiB".
std::string format_bytes(i64 bytes);

}  // namespace hone
