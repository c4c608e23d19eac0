#pragma once

#include "cache/records.hpp"
#include "core/json.hpp"

namespace hone {

/// {"fields": {"n": [1, 4099]}, "scalars": {"a": [-32, 32]}, "most_bytes": 32792}
Json to_json(const Coverage& coverage);
/// Throws if it is not of that form.
Coverage to_coverage(const Json& json);

}  // namespace hone
