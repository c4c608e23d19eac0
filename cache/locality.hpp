#pragma once

#include <string>
#include <string_view>

namespace hone {

/// Where a shape lies in the index by which neighbours are found.
struct Locality {
  explicit Locality(std::string_view shape);

  std::string family;  ///< Its choices.
  double scale = 0;    ///< The sum of the logarithms of its integers.
};

}  // namespace hone
