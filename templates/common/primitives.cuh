// Every GPU instruction that plain CUDA C++ cannot express. Each file in ptx/ has a twin in host/
// that does the same on the host device.
#pragma once

#include "common/types.cuh"

#ifdef HONE_HOST
#include "common/host/async_copy.cuh"
#include "common/host/block.cuh"
#include "common/host/cluster.cuh"
#include "common/host/global.cuh"
#include "common/host/mbarrier.cuh"
#include "common/host/mma.cuh"
#include "common/host/numeric.cuh"
#include "common/host/tma.cuh"
#include "common/host/wgmma.cuh"
#else
#include "common/ptx/async_copy.cuh"
#include "common/ptx/block.cuh"
#include "common/ptx/cluster.cuh"
#include "common/ptx/global.cuh"
#include "common/ptx/mbarrier.cuh"
#include "common/ptx/mma.cuh"
#include "common/ptx/numeric.cuh"
#include "common/ptx/tma.cuh"
#include "common/ptx/wgmma.cuh"
#endif
