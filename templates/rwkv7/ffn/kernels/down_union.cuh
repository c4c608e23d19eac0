// The down projection on the tensor cores, reading just the rows of `value` that meet a non-zero.
//
// A block takes BANDS bands of rows and COLUMNS columns. A warp takes 64 of those columns, and
// spans of K in turn with the other warps that have them, in this block and in the other
// splits.
//
// Constants: as in activations.cuh; CLUSTER, as in SplitK; BANDS, COLUMNS and WARPS.
#include "common/pipeline/split_k.cuh"
#include "rwkv7/ffn/kernels/union_product.cuh"

namespace hone::rwkv7_op {

constexpr int kThreads = 32 * WARPS;
constexpr int kWarpsAcross = COLUMNS / kWarpColumns;
constexpr int kWarpsDown = WARPS / kWarpsAcross;

using Reduction = SplitK<Output, kBand * BANDS, COLUMNS, CLUSTER>;
using Span = UnionSpan<BANDS>;
using Product = UnionProduct<BANDS>;

/// The grid asks for some rows of `value` in L2 before it knows whether they are needed. They are
/// spread over K: if they came first, the memory would idle while they were used.
__device__ __forceinline__ void prefetch_rows(const Half* value, int channels, int k,
                                              int prefetched, int warp) {
  for (int i = static_cast<int>(blockIdx.x) * WARPS + warp; i < prefetched;
       i += static_cast<int>(gridDim.x) * WARPS)
    warp_prefetch(value + i64{k} * i / prefetched * channels, 2 * channels);
}

/// Adds the warps that share columns, and hands the totals on.
__device__ __forceinline__ void put_accumulators(const Reduction& reduction, Product& product,
                                                 int warp) {
  constexpr int kRowPairs = COLUMNS / 2;
  constexpr int kPairs = kBand * BANDS * kRowPairs;
  static_assert(kWarpsDown * kPairs * sizeof(float2) == WARPS * union_warp_bytes(BANDS));
  auto* const shared = reinterpret_cast<float2*>(dynamic_shared() + Reduction::kSharedBytes);
  const auto locate = [](u32 pair) {
    return Coordinate{static_cast<int>(pair / kRowPairs), static_cast<int>(pair % kRowPairs * 2)};
  };
  // Each pair of rows is shifted by a pair of columns, so that no two lanes meet in a bank.
  const auto index = [](u32 row, u32 pair) { return row * kRowPairs + (pair ^ row / 2 % 4); };
  float2* const own = shared + warp / kWarpsAcross * kPairs + warp % kWarpsAcross * 32;
  product.finish([&](int row, int pair, float2 values) { own[index(row, pair)] = values; });
  __syncthreads();
#pragma unroll 2
  for (u32 pair = thread_id(); pair < kPairs; pair += kThreads) {
    const float2* first = shared + index(pair / kRowPairs, pair % kRowPairs);
    float2 total{0, 0};
#pragma unroll
    for (int down = 0; down < kWarpsDown; ++down)
      total = {total.x + first[down * kPairs].x, total.y + first[down * kPairs].y};
    reduction.put(static_cast<int>(pair), total, locate);
  }
  reduction.finish(locate);
}

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    rwkv7_down_union(Output* out, float* partial, const Input* input, const Half* value, int rows,
                     int channels, int k, int splits, int prefetched) {
  let_next_kernel_start();
  const Reduction reduction(out, partial, rows, channels, splits);
  Reduction::open();
  const int warp = warp_id();
  const int column = reduction.first_column + warp % kWarpsAcross * kWarpColumns;
  const int begin = (reduction.split * kWarpsDown + warp / kWarpsAcross) * kUnionSpan;
  const int stride = splits * kWarpsDown * kUnionSpan;
  const int own_k = lane_id() % 4 * 8;

  // Rows past the last repeat it.
  const Input* const corner = input + i64{reduction.first_row} * k + own_k;
  const auto inputs_of = [&](int band, int first) {
    return corner + (min(kBand * band + lane_id() / 4, rows - 1 - reduction.first_row) * k + first);
  };
  const auto fetch = [&](int first) {
    Span::Inputs inputs = {};
#pragma unroll
    for (int band = 0; band < BANDS && first + own_k < k; ++band)
      inputs.bands[band] = Packed<Input, 8>::load(inputs_of(band, first));
    return inputs;
  };
#pragma unroll
  for (int band = 0; band < BANDS && begin + own_k < k; ++band) prefetch(inputs_of(band, begin));
  prefetch_rows(value, channels, k, prefetched, warp);
  wait_for_previous_kernel();

  const Half* const columns = value + i64{own_k} * channels + column + lane_id() / 4 * 8;
  const int start = column < channels ? begin : k;
  // While a span is multiplied, the next one's values and the inputs after those are on their way.
  const Span::Inputs earliest = fetch(start);
  Span::Inputs later = fetch(start + stride);
  Span coming;
  coming.set_inputs(earliest);
  coming.load_values(columns + i64{start} * channels, 2 * channels);
  Product product;
#pragma unroll 1
  for (int next = start + stride; next - stride < k; next += stride) {
    const Span span = coming;
    // The branch also keeps the compiler from sinking the loads among the products.
    if (next < k) {
      // These inputs are used up before more are fetched. Otherwise those land in spare registers,
      // and the products wait for the move from there.
      coming.set_inputs(later);
      later = fetch(next + stride);
      coming.load_values(columns + i64{next} * channels, 2 * channels);
    }
    product.add(span);
  }
  put_accumulators(reduction, product, warp);
}

}  // namespace hone::rwkv7_op
