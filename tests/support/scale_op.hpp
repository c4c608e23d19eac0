#pragma once

#include "hone/op/op.hpp"

namespace hone::test {

/// Small ops around kernels/scale.cu, which computes y = a x and state += x.
///
///   scale   sound candidates, for tests of dispatch
///   faulty  a slow default, one fast and sound candidate, and faster ones with each kind of fault
///   uneven  a slow default, and a parameter that has an effect only below n=160
///   broken  nothing but wrong candidates
const OpRegistry& test_ops();

/// Another of the first.
std::unique_ptr<Op> make_scale_op();

}  // namespace hone::test
