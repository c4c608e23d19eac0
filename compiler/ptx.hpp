// What a kernel's PTX says of it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hone {

/// The threads that __launch_bounds__ allows a block of this entry; 0 if it has none.
int launch_bound_in(std::string_view ptx, std::string_view entry);

/// The variables in constant memory that this entry, or a function that it calls, refers to.
std::vector<std::string> constants_read_in(std::string_view ptx, std::string_view entry);

}  // namespace hone
