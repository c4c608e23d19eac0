#include "catalog/manifest/entry.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone {

void Entry::refuse(const std::string& why) const { reject("{}: {}", where(), why); }

void Entry::allow(const std::vector<std::string>& keys) const {
  std::set<std::string> seen;
  for (const auto& member : members(256)) {
    const auto known = std::find_if(keys.begin(), keys.end(), [&](const std::string& key) {
      return equal_ignoring_case(key, member.first);
    });
    if (known == keys.end())
      refuse(fmt::format("unknown key {}. {}", quote(member.first), suggest(member.first, keys)));
    if (!seen.insert(*known).second) refuse(fmt::format("{} is given twice", quote(*known)));
  }
}

std::optional<Entry> Entry::find(std::string_view key) const {
  if (!json_->is_object()) return std::nullopt;
  for (const auto& [given, value] : json_->items()) {
    if (equal_ignoring_case(given, key) && !value.is_null()) return child(value, given);
  }
  return std::nullopt;
}

Entry Entry::at(std::string_view key) const {
  const std::optional<Entry> found = find(key);
  if (!found) refuse(fmt::format("the key '{}' is missing", key));
  return *found;
}

std::vector<std::pair<std::string, Entry>> Entry::members(std::size_t most) const {
  if (!json_->is_object()) refuse("it must be an object, in { }");
  if (json_->size() > most)
    refuse(fmt::format("it has {} keys, and the limit is {}", json_->size(), most));
  std::vector<std::pair<std::string, Entry>> all;
  for (const auto& [key, value] : json_->items()) all.emplace_back(key, child(value, key));
  return all;
}

std::vector<Entry> Entry::items(std::size_t most) const {
  if (!json_->is_array()) return {*this};
  if (json_->size() > most)
    refuse(fmt::format("it has {} items, and the limit is {}", json_->size(), most));
  std::vector<Entry> all;
  for (const Json& item : *json_)
    all.emplace_back(item, file_, fmt::format("{}[{}]", key_, all.size()));
  return all;
}

std::vector<Entry> Entry::items_of(std::string_view key, std::size_t most) const {
  const std::optional<Entry> list = find(key);
  return list ? list->items(most) : std::vector<Entry>();
}

std::string Entry::text() const {
  if (!json_->is_string())
    refuse(fmt::format("it must be a string, but is {}", quote(dump(*json_))));
  return json_->get<std::string>();
}

std::string Entry::identifier() const {
  std::string name = text();
  if (!is_identifier(name))
    refuse(fmt::format("{} must be letters, digits and underscores, with no digit first",
                       quote(name)));
  return name;
}

std::size_t Entry::one_of(const std::vector<std::string>& words) const {
  const std::string given = text();
  for (std::size_t index = 0; index < words.size(); ++index) {
    if (equal_ignoring_case(words[index], trim(given))) return index;
  }
  refuse(fmt::format("unknown value {}. {}", quote(given), suggest(given, words)));
}

double Entry::number() const {
  if (!json_->is_number())
    refuse(fmt::format("it must be a number, but is {}", quote(dump(*json_))));
  return json_->get<double>();
}

i64 Entry::integer() const {
  const double value = number();
  if (value != std::floor(value)) refuse(fmt::format("it must be an integer, but is {}", value));
  if (std::abs(value) >= 0x1p63) refuse("it overflows 64 bits");
  return json_->get<i64>();
}

bool Entry::flag(std::string_view key) const {
  const std::optional<Entry> found = find(key);
  if (found && !found->json().is_boolean()) found->refuse("it must be true or false");
  return found && found->json().get<bool>();
}

Expression Entry::expression(const std::vector<std::string>& names) const {
  if (json_->is_boolean()) return {dump(*json_), names, where()};
  return {json_->is_number() ? std::to_string(integer()) : text(), names, where()};
}

}  // namespace hone
