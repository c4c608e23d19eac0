#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hone/op/integers.hpp"

namespace hone {

std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
/// Takes the first line off the text, and returns it without its line feed.
std::string_view take_line(std::string_view& text);
std::string lower_case(std::string text);
bool equal_ignoring_case(std::string_view a, std::string_view b);
bool is_identifier(std::string_view text);

/// A number or a name, which as a macro cannot end its line or start a comment or a string.
bool is_plain_token(std::string_view value);

/// The file that a line of source includes, as a part of that line.
std::optional<std::string_view> included_name(std::string_view line);

/// The user's text in quotes, cut short and with control characters escaped, for a message.
std::string quote(std::string_view text);

/// The letters that must be added, removed or changed, whatever their case.
std::size_t edit_distance(std::string_view a, std::string_view b);

/// The one of `known` that is a slip of the finger away, if any.
std::optional<std::string> likely_meant(std::string_view name,
                                        const std::vector<std::string>& known);

/// "did you mean 'x'? Known: x, y" for a name that is not among `known`.
std::string suggest(std::string_view name, const std::vector<std::string>& known);

/// "1.5 GiB".
std::string format_bytes(i64 bytes);

}  // namespace hone
