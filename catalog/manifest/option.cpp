#include "catalog/manifest/option.hpp"

#include "core/compiler_options.hpp"
#include "core/fail.hpp"

namespace hone::manifest {

Option::Option(const Entry& entry, const std::vector<std::string>& names) : where_(entry.where()) {
  const std::string text = entry.text();
  std::size_t done = 0;
  for (std::size_t open = 0; (open = text.find('{', done)) != std::string::npos;) {
    const std::size_t close = text.find('}', open);
    if (close == std::string::npos) entry.refuse("a { is not closed");
    texts_.push_back(text.substr(done, open - done));
    expressions_.emplace_back(text.substr(open + 1, close - open - 1), names, where_);
    done = close + 1;
  }
  texts_.push_back(text.substr(done));
  if (expressions_.empty()) (*this)({}, {});
}

std::string Option::operator()(const Config& shape, const Config& config) const {
  std::string text = texts_.front();
  for (std::size_t index = 0; index < expressions_.size(); ++index)
    text += to_string(expressions_[index].value(shape, config)) + texts_[index + 1];
  try {
    return checked_compiler_option(text);
  } catch (const Error& error) {
    reject("{}: {}", where_, error.what());
  }
}

}  // namespace hone::manifest
