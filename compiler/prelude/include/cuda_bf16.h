#pragma once

#include_next <cuda_bf16.h>
#include <cuda_fp16.h>

HONE_HALF_MATH(__nv_bfloat16, __nv_bfloat162)
