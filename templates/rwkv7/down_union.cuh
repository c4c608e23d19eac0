// The down projection on the tensor cores, reading just the rows of `value` that meet a non-zero.
//
// A block takes BANDS bands of rows, COLUMNS columns and one split of the depth. It first lists the
// places of that which are live in any of its rows, with their activations. A warp then takes 64 of
// the columns, and spans of 32 entries in turn with the others. Values go straight to registers.
//
// Constants: as in split_sum.cuh, and BANDS, COLUMNS and WARPS.
#include "rwkv7/live_list.cuh"
#include "rwkv7/split_sum.cuh"

namespace hone::rwkv7_op {

constexpr int kThreads = 32 * WARPS;
constexpr int kWarpsAcross = COLUMNS / kWarpColumns;
constexpr int kWarpsDown = WARPS / kWarpsAcross;

using Sum = SplitSum<kBand * BANDS, COLUMNS>;
using List = LiveList<BANDS, WARPS>;
/// The product is transposed: for each band and each pair of the lane's 8 columns, those two
/// columns of two rows.
using Sums = float[BANDS][4][4];

/// Lane 4g + q has the columns from 8g, of entries 2q and 2q + 1 of every eight.
__device__ __forceinline__ void add_span(Sums& sums, const List& list, int first,
                                         const Half* columns, u32 channels) {
  Packed<Half, 8> values[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const u64 place = list.place(first + i / 2 * 8 + lane_id() % 4 * 2 + i % 2);
    values[i] = load_once(reinterpret_cast<const Packed<Half, 8>*>(columns + place * channels) +
                          lane_id() / 4);
  }
  Fragment activations[BANDS];
#pragma unroll
  for (int band = 0; band < BANDS; ++band) activations[band] = list.span(first, band);
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int step = i / 4;
    const int pair = i % 4;
    Fragment left;
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const Packed<Half, 8>* entries = values + 4 * step + word / 2 * 2;
      left.words[word] = __byte_perm(entries[0].words[pair], entries[1].words[pair],
                                     word % 2 == 0 ? 0x5410 : 0x7632);
    }
#pragma unroll
    for (int band = 0; band < BANDS; ++band)
      mma<Half>(sums[band][pair], left, activations[band].words[2 * step],
                activations[band].words[2 * step + 1]);
  }
}

/// Adds the warps that share columns, and hands the totals on. `shared` may be the list's memory.
__device__ __forceinline__ void put_sums(const Sum& sum, const Sums& sums, const List& list,
                                         float2* shared, int warp) {
  constexpr int kRowPairs = COLUMNS / 2;
  constexpr int kPairs = kBand * BANDS * kRowPairs;
  const auto place_of = [](u32 pair) {
    return Place{static_cast<int>(pair / kRowPairs), static_cast<int>(pair % kRowPairs * 2)};
  };
  // Each pair of rows is shifted by a pair of columns, so that no two lanes meet in a bank.
  const auto index = [](u32 row, u32 pair) { return row * kRowPairs + (pair ^ row / 2 % 4); };
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 8 * BANDS; ++i) {
    const float* four = sums[i / 8][i % 4];
    const int half = i / 4 % 2;
    const int row = i / 8 * kBand + lane_id() % 4 * 2 + half;
    const int pair = warp % kWarpsAcross * 32 + lane_id() / 4 * 4 + i % 4;
    const float up = list.up(row);
    shared[warp / kWarpsAcross * kPairs + index(row, pair)] = {four[half] * up,
                                                               four[2 + half] * up};
  }
  __syncthreads();
#pragma unroll 1
  for (u32 pair = thread_id(); pair < kPairs; pair += kThreads) {
    const float2* first = shared + index(pair / kRowPairs, pair % kRowPairs);
    float2 total{0, 0};
#pragma unroll
    for (int down = 0; down < kWarpsDown; ++down)
      total = {total.x + first[down * kPairs].x, total.y + first[down * kPairs].y};
    sum.put(static_cast<int>(pair), total, place_of);
  }
  sum.finish(place_of);
}

/// It asks for its first `guessed` rows of `value` before it knows whether they are needed.
extern "C" __global__ void __launch_bounds__(kThreads, (BANDS == 1 ? 32 : 16) / WARPS)
    rwkv7_down_union(Half* out, float* partial, const Input* input, const Half* value, int rows,
                     int channels, int depth, int splits, int guessed) {
  u8* const shared = dynamic_shared() + Sum::kSharedBytes;
  let_next_kernel_start();
  const Sum sum(out, partial, rows, channels, splits);
  const int warp = warp_id();
  const int each = union_places(depth, splits);
  const int begin = min(sum.split * each, depth);
  const int places = min(each, depth - begin);

  for (int place = warp; place < min(guessed, places); place += WARPS)
    warp_prefetch(value + i64{begin + place} * channels + sum.first_column,
                  2 * min(COLUMNS, channels - sum.first_column));
  List list(shared, each);
  list.fill(input + i64{sum.first_row} * depth + begin, rows - sum.first_row, depth, places);

  const int column = sum.first_column + warp % kWarpsAcross * kWarpColumns;
  const Half* const columns = value + (i64{begin} * channels + column);
  const int count = column < channels ? list.count() : 0;
  constexpr int kStride = kWarpsDown * kUnionSpan;
  Sums sums = {};
#pragma unroll 1
  for (int first = warp / kWarpsAcross * kUnionSpan; first < count; first += kStride)
    add_span(sums, list, first, columns, channels);
  put_sums(sum, sums, list, reinterpret_cast<float2*>(shared), warp);
}

}  // namespace hone::rwkv7_op
