// CUDA C++ for an ordinary compiler. This comes before every kernel built for the host device.
#pragma once

#include <cassert>
#include <cstdio>
#include <cstdlib>

#include "compiler/prelude/atomics.hpp"
#include "compiler/prelude/deferred.hpp"
#include "compiler/prelude/entry.hpp"
#include "compiler/prelude/math.hpp"
#include "compiler/prelude/memory_checks.hpp"
#include "compiler/prelude/threads.hpp"
#include "compiler/prelude/vectors.hpp"

#define __global__
#define __device__
#define __host__
// The host writes it, so its first value must not be folded in.
#define __constant__ __attribute__((used))
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

// Blocks run one after another, so they can take turns with one copy. As thread-local storage all
// of it lies together, where the device can find and poison it.
#define __shared__ thread_local

#define HONE_INLINE_PTX _Pragma("GCC error \"inline PTX needs a GPU\"")

#ifdef HONE_WITH_HOST_CODE
#include "compiler/prelude/host_code.hpp"
#endif
