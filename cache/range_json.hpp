// The parts of a range as JSON, which its row and an export share.
#pragma once

#include "cache/range.hpp"
#include "core/json.hpp"

namespace hone {

Json members_json(const Range& range);
Json samples_json(const Range& range);

/// Fills in the members and samples of a range that has its key. Throws unless they fit that.
void read_members_and_samples(Range& range, const Json& members, const Json& samples);

/// A shape as an object, with its fields in the same order.
Json shape_json(std::string_view shape);
std::string shape_text(const Json& shape);

}  // namespace hone
