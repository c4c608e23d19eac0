// The TF32 primitives, for the few kernels that need them beside those of primitives.cuh.
#pragma once

#ifdef HONE_HOST
#include "common/host/tf32.cuh"
#else
#include "common/ptx/tf32.cuh"
#endif
