// wgmma for TF32, bf16 and few columns, for the kernels that need it beside primitives.cuh.
#pragma once

#ifdef HONE_HOST
#include "common/host/typed_wgmma.cuh"
#else
#include "common/ptx/typed_wgmma.cuh"
#endif
