// What qr_product does in fp32, by wgmma (sm_90a).
//
// A TF32 operand in shared memory must be K-major and already split. So b is one that the plan made
// itself, with its low parts beside it, and TMA loads both. a may have any layout and alignment: it
// comes by cp.async and is split in registers. A warpgroup loads, and two consumers each multiply
// half of the tile's rows.
//
// Constants: REAL, which is f32; A_MAJOR, k or mn; SUBTRACTS.
#include "common/mma/full_precision.cuh"
#include "common/mma/warpgroup.cuh"
#include "common/pipeline/queue.cuh"
#include "common/tile/copy.cuh"
#include "qr/kernels/blocked/product_tiles.cuh"

namespace hone::qr_op {

constexpr int kStages = WarpgroupTiling::kStages;
constexpr int kTileSide = WarpgroupTiling::kTileSide;
constexpr int kSteps = kDepth / 8;
constexpr int kConsumerThreads = WarpgroupTiling::kThreads - kWarpgroupThreads;

struct SplitStage {
  SharedTile<float, kTileSide> b_high;
  SharedTile<float, kTileSide> b_low;
  OperandTile<kTileSide, Major::A_MAJOR> a;
  Job job;  ///< The divisions that find it would hold up a consumer's wgmmas.
};

struct Pipeline {
  SplitStage stages[kStages];
  Ring<kStages> ring;
};
static_assert(sizeof(Pipeline) <= WarpgroupTiling::kSharedBytes);

/// The loading warpgroup asks L2 for a tile of c, of which `rows` and `columns` exist.
__device__ __forceinline__ void prefetch_tile(Matrix<float> c, int rows, int columns) {
  constexpr int kRun = 16;
  const int along = thread_id() % (kTileSide / kRun) * kRun;
#pragma unroll 1
  for (int line = thread_id() / (kTileSide / kRun); line < kTileSide; line += kRun) {
    const int row = c.row_stride == 1 ? along : line;
    const int column = c.row_stride == 1 ? line : along;
    if (row < rows && column < columns) prefetch(&c(row, column));
  }
}

/// Starts sums = a b over one k-tile. `row` is the warp's first.
__device__ __forceinline__ void start_k_tile(Accumulator<kTileSide>& sums, const SplitStage& stage,
                                             int row) {
  float high[kSteps][4];
  float low[kSteps][4];
#pragma unroll
  for (int i = 0; i < 4 * kSteps; ++i) {
    FullOperand<float, 1> a;
    a.set(0, stage.a(row + i % 2 * 8 + lane_id() / 4, i / 2 * 4 + lane_id() % 4));
    high[i / 4][i % 4] = a.high[0];
    low[i / 4][i % 4] = a.low[0];
  }
  const auto fragment = [](const float(&four)[4]) {
    return Fragment{{__float_as_uint(four[0]), __float_as_uint(four[1]), __float_as_uint(four[2]),
                     __float_as_uint(four[3])}};
  };
  pin_registers(high);
  pin_registers(low);
  pin_registers(sums);
  wgmma_fence();
  // Each wgmma rounds the sums toward zero, so the small terms go first, while that costs nothing.
  wgmma<false>(sums, fragment(low[0]), describe(stage.b_high, 0));
#pragma unroll
  for (int step = 1; step < kSteps; ++step)
    warpgroup_product(sums, fragment(low[step]), stage.b_high, step);
#pragma unroll
  for (int step = 0; step < kSteps; ++step)
    warpgroup_product(sums, fragment(high[step]), stage.b_low, step);
#pragma unroll
  for (int step = 0; step < kSteps; ++step)
    warpgroup_product(sums, fragment(high[step]), stage.b_high, step);
  wgmma_commit();
}

/// A warp's rows, from `row` on, of its block's share of `count` jobs.
template <class TileOf>
__device__ __forceinline__ void consume(Pipeline& pipeline, int row, u32 count, int m, int n,
                                        int read_rows, TileOf tile_of) {
  Queue<SplitStage, kStages> queue(pipeline.stages, pipeline.ring);
  Accumulator<kTileSide> sums = {};
  // The second consumer starts a k-tile once the first has, so that one of them keeps the tensor
  // cores busy while the other adds and splits.
  const auto start = [&]() -> const Job& {
    if (row >= kWarpgroupRows) named_barrier_sync(1, kConsumerThreads);
    const SplitStage& stage = queue.take();
    start_k_tile(sums, stage, row);
    if (row < kWarpgroupRows) named_barrier_sync(1, kConsumerThreads);
    return stage.job;
  };
#pragma unroll 1
  for (u32 number = blockIdx.x; number < count; number += gridDim.x) {
    const Job job = start();
    const Matrix<float> own = tile_of(job).from(row, 0);
    const int rows = m - job.row - row;
    Accumulator<kTileSide> totals[1] = {};
    if constexpr (SUBTRACTS != 0)
      move_totals<false>(totals, own, read_rows - job.row - row, n - job.column);
    const auto finish = [&] {
      wait_for_products(sums);
      queue.release_as_thread();
#pragma unroll
      for (int i = 0; i < kTileSide / 2; ++i)
        totals[0][i / 4][i % 4] += SUBTRACTS != 0 ? -sums[i / 4][i % 4] : sums[i / 4][i % 4];
    };
    finish();
#pragma unroll 1
    for (int done = kDepth; done < job.depth; done += kDepth) {
      start();
      finish();
    }
    move_totals<true>(totals, own, rows, n - job.column);
  }
}

/// The arguments are as for qr_product. The maps are of [batch, n, k].
extern "C" __global__ void __launch_bounds__(WarpgroupTiling::kThreads, 1)
    qr_warpgroup_product(float* c, i64 row_stride, i64 column_stride, i64 c_stride, i64 part_stride,
                         const float* a, i64 a_leading, i64 a_stride,
                         const __grid_constant__ TensorMap b_high,
                         const __grid_constant__ TensorMap b_low, int batch, int m, int n, int k,
                         int part_k, int read_rows) {
  Pipeline& pipeline = dynamic_shared_as<Pipeline>();
  Ring<kStages>& ring = pipeline.ring;
  prefetch_maps(b_high, b_low);
  ring.init(kWarpgroupThreads + 1, kConsumerThreads);
  const Jobs<kTileSide, kTileSide> jobs{m, n, k, part_k};
  const u32 count = batch * jobs.of_each_matrix();
  const auto tile_of = [&](const Job& job) {
    return Matrix<float>{c + job.matrix * c_stride + job.part * part_stride, row_stride,
                         column_stride}
        .from(job.row, job.column);
  };

  const int warp = warp_id();
  if (warp < 4) {
    shrink_registers<56>();
    RingPosition<kStages> at;
#pragma unroll 1
    for (u32 number = blockIdx.x; number < count; number += gridDim.x) {
      const Job job = jobs[number];
      const Source<Major::A_MAJOR> left(a + job.matrix * a_stride, a_leading, job.row, m,
                                        job.first_k);
      if constexpr (SUBTRACTS != 0)
        prefetch_tile(tile_of(job), read_rows - job.row, n - job.column);
#pragma unroll 1
      for (int done = 0; done < job.depth; done += kDepth, at = at.after(1)) {
        SplitStage& stage = pipeline.stages[at.stage];
        Mbarrier& full = ring.full(at);
        ring.wait_until_empty(at);
        if (warp == 0 && elect_one()) {
          stage.job = job;
          full.arrive_expecting(sizeof stage.b_high + sizeof stage.b_low);
          load_tile(stage.b_high, BatchMember<>{b_high, job.matrix}, job.column, job.first_k + done,
                    full);
          load_tile(stage.b_low, BatchMember<>{b_low, job.matrix}, job.column, job.first_k + done,
                    full);
        }
        stage.a.fetch<kWarpgroupThreads>(left, done, job.depth);
        arrive_after_copies(full);
      }
    }
    commit_copies();
    wait_for_copies<0>();
  } else {
    grow_registers<224>();
    consume(pipeline, (warp - 4) * kWarpRows, count, m, n, read_rows, tile_of);
  }
}

}  // namespace hone::qr_op
