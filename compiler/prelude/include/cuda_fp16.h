#pragma once

#if !__has_include_next(<cuda_fp16.h>)
#error "cuda_fp16.h was not found. Install the CUDA toolkit, or: pip install nvidia-cuda-runtime"
#endif
#include_next <cuda_fp16.h>

#include "compiler/prelude/half_math.hpp"

HONE_HALF_MATH(__half, __half2)
