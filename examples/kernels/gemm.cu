// c[m, n] = relu(a[m, k] b[n, k]' + bias[n]), a linear layer, for sm_90a. All are row-major bf16,
// and the accumulators are fp32. docs/kernels.md walks through this file.
//
// The grid is persistent. A block takes tiles of 64 CONSUMERS by TILE_N of c, one after another.
// Its producer loads k-tiles of a and b by TMA into a ring of STAGES stages, and runs ahead into
// the next tile. Each consumer warpgroup owns 64 rows of the tile. The CLUSTER blocks of a cluster
// have the same columns, so each loads a share of b and multicasts it. GROUP_M rows of tiles are
// worked on together, so that they meet in L2.
//
// TMA reads zeros outside a and b and writes nothing outside c, which takes care of ragged sizes.
#include <hone/kernels.cuh>

#if !defined(HONE_HOST) && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
#error "this kernel needs wgmma, which only sm_90a has"
#endif

using namespace hone;

constexpr int kTileM = CONSUMERS * kWarpgroupRows;

using Block = Roles<CONSUMERS>;
using Scheduler = PersistentScheduler<kTileM, TILE_N, GROUP_M, CLUSTER>;

struct Stage {
  SharedTile<bf16, kTileM, kTileK> a;
  SharedTile<bf16, TILE_N, kTileK> b;
};

struct Shared {
  Stage stages[STAGES];
  Epilogue<bf16>::Staging staging[CONSUMERS];
  Ring<STAGES, CLUSTER> ring;
};

/// Unlike fmaxf(x, 0), it keeps a NaN.
__device__ __forceinline__ float relu(float x) {
  return __uint_as_float(rectify<float>(__float_as_uint(x)));
}

using Stages = Queue<Stage, STAGES, CLUSTER>;

__device__ __forceinline__ void produce(Stages queue, Scheduler scheduler, int k_tiles,
                                        const TensorMap& a, const TensorMap& b) {
  scheduler.for_each_tile([&](int row, int column) {
#pragma unroll 1
    for (int i = 0; i < k_tiles; ++i) {
      queue.push([&](Stage& stage, Mbarrier& full) {
        load_tile(stage.a, a, row, i * kTileK, full);
        load_tile<CLUSTER>(stage.b, b, column, i * kTileK, full);
      });
    }
  });
  queue.drain();
}

__device__ __forceinline__ void consume(Stages queue, Scheduler scheduler, int k_tiles,
                                        Epilogue<bf16> epilogue, const TensorMap& c,
                                        const bf16* bias, int consumer) {
  scheduler.for_each_tile([&](int row, int column) {
    // Loaded now, the biases arrive during the main loop.
    const ColumnValues<bf16, TILE_N> biases(bias + column, scheduler.n - column);
    Accumulator<TILE_N> acc = {};
    multiply_stages(acc, queue, k_tiles, [&](Stage& stage) {
      start_product(acc, stage.a.rows<kWarpgroupRows>(consumer), stage.b);
    });
    epilogue.store<TILE_N>(c, row + consumer * kWarpgroupRows, column, [&](int octet, int i) {
      return relu(acc[octet][i] + biases(octet, i));
    });
  });
  epilogue.finish();
}

extern "C" __global__ void __launch_bounds__(Block::kThreads, 1)
    gemm(const __grid_constant__ TensorMap c, const __grid_constant__ TensorMap a,
         const __grid_constant__ TensorMap b, const bf16* bias, int m, int n, int k) {
  auto& shared = *reinterpret_cast<Shared*>(dynamic_shared());
  const Stages queue(shared.stages, shared.ring);
  const Scheduler scheduler{m, n};
  const int k_tiles = pieces(k, kTileK);
  shared.ring.init(1, Block::kConsumerWarps);
  Block::run([&](int /*producer*/) { produce(queue, scheduler, k_tiles, a, b); },
             [&](int consumer) {
               const Epilogue<bf16> epilogue(shared.staging[consumer], consumer);
               consume(queue, scheduler, k_tiles, epilogue, c, bias, consumer);
             });
}
