#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "hone/tune.hpp"

namespace hone {

/// Keeps keys in the order that they were written.
using Json = nlohmann::ordered_json;

Json or_null(std::optional<double> number);
Json to_json(const Value& value);
Json to_json(const Config& config);
Json to_json(const Trial& trial);
Json to_json(const TuneResult& result);
Config to_config(const Json& json);

/// The same as text, for code that need not include the JSON library.
std::string config_to_json(const Config& config);
Config config_from_json(std::string_view text);

/// Bytes that are not UTF-8, as a compiler's log may have, become U+FFFD.
std::string dump(const Json& json, int indent = -1);

}  // namespace hone
