#pragma once

#include <string>
#include <string_view>

#include "hone/config.hpp"

namespace hone {

/// An integer or a real number if the text is one, else the text.
Value parse_value(std::string_view text);

/// Reads "NAME=VALUE,NAME=VALUE", the form of both configs and shapes.
Config parse_assignments(std::string_view text);

int integer(const Config& config, std::string_view name);
const std::string& text(const Config& config, std::string_view name);

}  // namespace hone
