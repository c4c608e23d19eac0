#pragma once

#include <functional>

#include "core/json.hpp"

namespace hone {

/// Takes a JSON object piece by piece, so that a long one is never held whole.
struct JsonPieces {
  /// Whether the member with this key is a list or an object whose items come one at a time.
  std::function<bool(const std::string& key)> is_long;
  std::function<void(const std::string& key, const Json& item)> take_item;
  /// For each of the other members.
  std::function<void(const std::string& key, const Json& value)> take_member;
};

/// As parse_json, but text that stops early is no error: the pieces that are whole are taken, and
/// the answer is false.
bool parse_json_pieces(std::string_view text, std::string_view name, const JsonPieces& pieces);

}  // namespace hone
