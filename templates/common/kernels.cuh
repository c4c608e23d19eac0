// The whole kernel library, which docs/kernels.md describes. A manifest's source includes it as
// <hone/kernels.cuh>.
#pragma once

#include "common/mma/warp.cuh"
#include "common/mma/warpgroup.cuh"
#include "common/pipeline/epilogue.cuh"
#include "common/pipeline/queue.cuh"
#include "common/pipeline/roles.cuh"
#include "common/pipeline/scheduler.cuh"
#include "common/pipeline/split_k.cuh"
#include "common/tile/copy.cuh"
#include "common/tile/reduce.cuh"
#include "common/tile/row_norm.cuh"
