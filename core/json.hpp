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
/// Nothing for null, a list or an object. True and false are 1 and 0.
std::optional<Value> to_value(const Json& json);
Config to_config(const Json& json);

/// For what people write: it allows comments, and its errors give `name`, the line and the column.
Json parse_json(std::string_view text, std::string_view name);

/// The same as text, for code that need not include the JSON library.
std::string config_to_json(const Config& config);
Config config_from_json(std::string_view text);

/// Bytes that are not UTF-8, as a compiler's log may have, become U+FFFD.
std::string dump(const Json& json, int indent = -1);

}  // namespace hone
