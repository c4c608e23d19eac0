// What NVRTC gets for any of the C library's headers. Under nvcc they include each other, and
// kernels rely on that, so each brings them all.
#pragma once

#include <hone_float.h>
#include <hone_limits.h>
#include <hone_math.h>
#include <hone_stdint.h>

namespace std {
using ::free, ::labs, ::llabs, ::malloc, ::memcpy, ::memset, ::printf;
}
