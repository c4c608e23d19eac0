// Included by both plans and kernels, so it includes nothing.
#pragma once

namespace hone {

/// How many of `piece` cover `length`.
constexpr int pieces(int length, int piece) { return (length + piece - 1) / piece; }

}  // namespace hone
