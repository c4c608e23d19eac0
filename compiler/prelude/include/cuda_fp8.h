#pragma once

#include <cuda_bf16.h>

// The toolkit has these beside its vector types, which the prelude replaces.
#define __NV_SILENCE_DEPRECATION_BEGIN
#define __NV_SILENCE_DEPRECATION_END
struct alignas(16) double4_16a : double4 {};
struct alignas(32) double4_32a : double4 {};

#include_next <cuda_fp8.h>
