#pragma once

#include "core/json.hpp"
#include "hone/op/expression.hpp"

namespace hone {

/// A value in a manifest, which knows its place there. Its errors name the file and the key. The
/// letter case of hone's own keys and words does not matter.
class Entry {
 public:
  Entry(const Json& json, std::string file, std::string key = "")
      : json_(&json), file_(std::move(file)), key_(std::move(key)) {}

  const Json& json() const { return *json_; }
  const std::string& key() const { return key_; }
  std::string where() const { return key_.empty() ? file_ : file_ + ": " + key_; }
  [[noreturn]] void refuse(const std::string& why) const;

  /// It must be an object with no other keys than these.
  void allow(const std::vector<std::string>& keys) const;
  std::optional<Entry> find(std::string_view key) const;
  Entry at(std::string_view key) const;
  std::vector<std::pair<std::string, Entry>> members(std::size_t most) const;
  /// Anything but a list counts as a list of one.
  std::vector<Entry> items(std::size_t most) const;
  /// Empty if there is no such key.
  std::vector<Entry> items_of(std::string_view key, std::size_t most) const;

  std::string text() const;
  std::string identifier() const;
  /// Which of the words it is.
  std::size_t one_of(const std::vector<std::string>& words) const;
  double number() const;
  i64 integer() const;
  bool flag(std::string_view key) const;
  Expression expression(const std::vector<std::string>& names) const;

 private:
  Entry child(const Json& json, const std::string& key) const {
    return {json, file_, key_.empty() ? key : key_ + "." + key};
  }

  const Json* json_;
  std::string file_;
  std::string key_;
};

}  // namespace hone
