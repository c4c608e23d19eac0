// Rectifying a word at a time, for the few kernels that need it beside primitives.cuh.
#pragma once

#ifdef HONE_HOST
#include "common/host/rectify.cuh"
#else
#include "common/ptx/rectify.cuh"
#endif
