// Lists of shapes, as spreadsheets and editors save them.
#pragma once

#include <filesystem>

#include "hone/op/op.hpp"

namespace hone {

struct ShapeList {
  std::vector<Problem> problems;
  std::vector<std::string> warnings;
};

/// From CSV, JSON, or a line of NAME=VALUE,.. for each. Each shape is for every one of `ops`,
/// unless it names its op; it then counts only if that is among them, or if `ops` is empty. Errors
/// name `name` and the place.
ShapeList parse_shapes(std::string_view text, const std::string& name,
                       const std::vector<const Op*>& ops);

ShapeList read_shapes(const std::filesystem::path& path, const std::vector<const Op*>& ops);

}  // namespace hone
