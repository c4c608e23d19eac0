// A tensor load of what is read only once, for the kernels that need it beside primitives.cuh.
#pragma once

#ifdef HONE_HOST
#include "common/host/load_once.cuh"
#else
#include "common/ptx/load_once.cuh"
#endif
