// Parses JSON in linear time and bounded memory. The library's own builder for ordered objects
// searches all the keys for each new one, and has no limits.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "core/json_pieces.hpp"
#include "core/text.hpp"

namespace hone {
namespace {

// Copying or printing a value recurses.
constexpr std::size_t kMostJsonDepth = 32;
constexpr std::size_t kMostJsonKeys = 100'000;
constexpr std::size_t kMostJsonItems = 1'000'000;
constexpr std::ptrdiff_t kMostJsonValues = 10'000'000;
constexpr std::ptrdiff_t kMostValuesInAPiece = 1'000'000;

/// The parser keeps all the blanks since its last string or number, and an error's message spells
/// out each line end among them in eight bytes.
void refuse_long_gaps(std::string_view text, std::string_view name) {
  constexpr std::size_t kLongestGap = 1 << 20;
  if (text.size() <= kLongestGap) return;
  std::size_t gap = 0;
  for (const char c : text) {
    gap = c == '\n' || c == '\t' || c == '\r' ? gap + 1 : c == ' ' ? gap : 0;
    if (gap > kLongestGap) reject("{} has over {} line ends and tabs in a row", name, kLongestGap);
  }
}

/// Follows the library's SAX interface.
class JsonBuilder {
 public:
  JsonBuilder(std::string_view text, std::string_view name, const JsonPieces* pieces)
      : text_(text.substr(0, text.find_last_not_of(" \t\r\n") + 1)), name_(name), pieces_(pieces) {}

  bool parse() {
    refuse_long_gaps(text_, name_);
    return Json::sax_parse(text_, this, Json::input_format_t::json, /*strict=*/true,
                           /*ignore_comments=*/true);
  }
  Json& root() { return root_; }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(const std::string& value) { return add(value); }
  static bool binary(const Json::binary_t& /*value*/) { return false; }
  bool start_array(std::size_t /*size*/) { return descend(); }
  bool start_object(std::size_t /*size*/) { return descend(); }

  bool key(const std::string& key) {
    std::vector<std::string>& keys = open_.back().keys;
    if (keys.size() == kMostJsonKeys)
      reject("{} has an object with over {} keys", name_, kMostJsonKeys);
    keys.push_back(key);
    return true;
  }

  bool end_array() { return ascend(std::move(open_.back().values)); }

  bool end_object() {
    auto& [keys, values, is_long] = open_.back();
    std::vector<std::string_view> sorted(keys.begin(), keys.end());
    std::sort(sorted.begin(), sorted.end());
    if (const auto twice = std::adjacent_find(sorted.begin(), sorted.end()); twice != sorted.end())
      reject("{}: the key {} is given twice", name_, quote(*twice));
    Json::object_t members;
    members.reserve(keys.size());
    for (std::size_t at = 0; at < keys.size(); ++at)
      members.emplace_back(std::move(keys[at]), std::move(values[at]));
    return ascend(std::move(members));
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& error) const {
    if (pieces_ != nullptr && position > text_.size()) return false;
    const std::string_view message = error.what();
    reject("{} is not valid JSON: {}", name_, message.substr(message.find("] ") + 2, 300));
  }

 private:
  struct Level {
    std::vector<std::string> keys;
    Json::array_t values;
    bool is_long = false;
  };

  bool is_at_piece() const {
    return pieces_ != nullptr && open_.size() == 1 && !open_.front().keys.empty();
  }

  bool descend() {
    if (open_.size() == kMostJsonDepth)
      reject("{} is nested more than {} deep", name_, kMostJsonDepth);
    open_.push_back({.is_long = is_at_piece() && pieces_->is_long(open_.front().keys.back())});
    return true;
  }

  bool ascend(Json value) {
    const bool was_long = open_.back().is_long;
    open_.pop_back();
    if (was_long) open_.back().keys.clear();
    return was_long || add(std::move(value));
  }

  bool add(Json value) {
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (open_.back().is_long || is_at_piece()) {
      (is_at_piece() ? pieces_->take_member : pieces_->take_item)(open_.front().keys.back(), value);
      open_.back().keys.clear();
      held_ = 0;
    } else if (open_.back().values.size() == kMostJsonItems) {
      reject("{} has a list of over {} items", name_, kMostJsonItems);
    } else if (pieces_ != nullptr && ++held_ > kMostValuesInAPiece) {
      reject("{} has an entry of over {} values", name_, kMostValuesInAPiece);
    } else {
      open_.back().values.push_back(std::move(value));
    }
    return true;
  }

  std::string_view text_;
  std::string_view name_;
  const JsonPieces* pieces_;
  std::vector<Level> open_;
  std::ptrdiff_t held_ = 0;
  Json root_;
};

}  // namespace

Json parse_json(std::string_view text, std::string_view name) {
  // Each value follows one of these, and counting them takes no memory.
  const auto is_before_value = [](char c) { return c == ',' || c == '[' || c == '{'; };
  if (std::ssize(text) > kMostJsonValues &&
      std::count_if(text.begin(), text.end(), is_before_value) > kMostJsonValues)
    reject("{} has over {} values", name, kMostJsonValues);
  JsonBuilder builder(text, name, nullptr);
  builder.parse();
  return std::move(builder.root());
}

bool parse_json_pieces(std::string_view text, std::string_view name, const JsonPieces& pieces) {
  return JsonBuilder(text, name, &pieces).parse();
}

}  // namespace hone
