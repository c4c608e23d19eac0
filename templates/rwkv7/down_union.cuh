// The down projection on the tensor cores, reading just the rows of `value` that meet a non-zero.
//
// A block takes BANDS bands of rows, COLUMNS columns and one split of the depth, and first notes
// which places of that are live in any of its rows. A warp takes 64 of the columns, and spans of 32
// places in turn with the others. Values go from L2 straight to registers, so the block asks for
// them there `ahead` places earlier. The products are TF32, which has the range for the squares.
//
// Constants: as in split_sum.cuh, and BANDS, COLUMNS and WARPS.
#include "rwkv7/split_sum.cuh"

namespace hone::rwkv7_op {

constexpr int kThreads = 32 * WARPS;
constexpr int kWarpsAcross = COLUMNS / kWarpColumns;
constexpr int kWarpsDown = WARPS / kWarpsAcross;
constexpr int kSpan = 32;

using Eight = Packed<Input, 8>;
using Sum = SplitSum<kBand * BANDS, COLUMNS>;
/// For each band, and each pair of the lane's 8 columns: see mma_tf32().
using Sums = float[BANDS][4][4];

/// A block's part of the activations. Rows past the last repeat it.
struct Activations {
  const Input* corner;
  int last_row;
  int depth;
  int places;

  __device__ __forceinline__ const Input* row(int index) const {
    return corner + static_cast<u32>(min(index, last_row) * depth);
  }

  /// A bit for each of 8 places that may be non-zero in some row. A NaN need not count, since it
  /// spoils its products with zeros just as well.
  __device__ __forceinline__ u32 live_bits(int place) const {
    Eight all = Eight::load(row(0) + place);
#pragma unroll 16
    for (int index = 1; index < kBand * BANDS; ++index) {
      const Eight next = Eight::load(row(index) + place);
#pragma unroll
      for (int i = 0; i < Eight::kWords; ++i)
        all.words[i] = RELU != 0 ? all.words[i] & next.words[i] : all.words[i] | next.words[i];
    }
    u32 bits = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const u32 element = sizeof(Input) == 4 ? all.words[i % Eight::kWords]
                                             : all.words[i / 2] << (1 - i % 2) * 16 & 0xFFFF0000U;
      const bool is_live = RELU != 0 ? element >> 31 == 0 : element << 1 != 0;
      bits |= is_live ? 1U << i : 0;
    }
    return bits;
  }
};

/// Lane 4g + q has a span's places from 8q, the columns from 8g, and row g of each band. `value`
/// and `live` start at its first place, and `place` is that or, past the end, any.
__device__ __forceinline__ void add_span(Sums& sums, const Input* const (&rows)[BANDS], u32 place,
                                         u32 live, const Half* value, u32 channels) {
  // The product truncates. This adds about half of what that can lose, so it rounds instead.
  constexpr float kNudge = 1 + 0x1.6Ap-12F;
  Packed<Half, 8> values[8];
#pragma unroll
  for (u32 i = 0; i < 8; ++i) {
    const auto* row = reinterpret_cast<const Packed<Half, 8>*>(value + i * channels);
    values[i] = (live >> i & 1) != 0 ? load_once(row) : Packed<Half, 8>{};
  }
  Eight inputs[BANDS];
#pragma unroll
  for (int band = 0; band < BANDS; ++band) inputs[band] = Eight::load(rows[band] + place);
#pragma unroll
  for (int i = 0; i < 8; i += 2) {
    const auto weight = [&](int band, int at) {
      return activation(inputs[band](at)) * (RELU != 0 ? kNudge : 1);
    };
    float2 weights[BANDS];
#pragma unroll
    for (int band = 0; band < BANDS; ++band) weights[band] = {weight(band, i), weight(band, i + 1)};
#pragma unroll
    for (int j = 0; j < 8; j += 2) {
      const float4 left{values[i](j), values[i](j + 1), values[i + 1](j), values[i + 1](j + 1)};
#pragma unroll
      for (int band = 0; band < BANDS; ++band) mma_tf32(sums[band][j / 2], left, weights[band]);
    }
  }
}

/// Adds the warps that share columns, a band at a time, and hands the totals on.
__device__ __forceinline__ void put_sums(const Sum& sum, const Sums& sums, int warp) {
  constexpr int kWarpPairs = kBand * kWarpColumns / 2;
  constexpr int kBandPairs = kWarpsAcross * kWarpPairs;
  auto* const shared = reinterpret_cast<float2*>(dynamic_shared() + Sum::kSharedBytes);
  const auto place_of = [](int pair) {
    return Place{pair / (COLUMNS / 2), pair % (COLUMNS / 2) * 2};
  };
#pragma unroll
  for (int band = 0; band < BANDS; ++band) {
    if (band > 0) __syncthreads();
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float* four = sums[band][i / 2];
      shared[warp * kWarpPairs + 32 * i + lane_id()] = {four[i % 2], four[2 + i % 2]};
    }
    __syncthreads();
#pragma unroll
    for (int done = 0; done < kBandPairs; done += kThreads) {
      const int pair = done + thread_id();
      if (kBandPairs < kThreads && pair >= kBandPairs) break;
      const auto [row, column] = place_of(pair);
      const int lane = column % kWarpColumns / 8 * 4 + row / 2;
      const float2* first =
          shared + column / kWarpColumns * kWarpPairs + 32 * (column % 8 + row % 2) + lane;
      float2 total{0, 0};
#pragma unroll
      for (int down = 0; down < kWarpsDown; ++down)
        total = {total.x + first[down * kBandPairs].x, total.y + first[down * kBandPairs].y};
      sum.put(band * kBandPairs + pair, total, place_of);
    }
  }
  sum.finish(place_of);
}

/// If it `guesses`, it asks for its first values before it knows whether they are needed.
extern "C" __global__ void __launch_bounds__(kThreads, BANDS <= 2 ? 16 / WARPS : 1)
    rwkv7_down_union(Half* out, float* partial, const Input* input, const Half* value, int rows,
                     int channels, int depth, int splits, int ahead, int guesses) {
  u8* const live_bytes = dynamic_shared() + Sum::kSharedBytes + union_sum_bytes(WARPS);
  const auto* const live = reinterpret_cast<const u32*>(live_bytes);
  let_next_kernel_start();
  const Sum sum(out, partial, rows, channels, splits);
  const int warp = warp_id();
  const int all_spans = (depth + kSpan - 1) / kSpan;
  const int begin = sum.split * all_spans / splits * kSpan;
  const int end = (sum.split + 1) * all_spans / splits * kSpan;
  const Activations activations{input + i64{sum.first_row} * depth + begin,
                                rows - 1 - sum.first_row, depth, min(end, depth) - begin};
  const int column = sum.first_column + warp % kWarpsAcross * kWarpColumns;
  const int places = column < channels ? activations.places : 0;
  const Half* const columns = value + i64{begin} * channels + column;
  const auto ask_for = [&](int first, bool is_guess) {
    const int place = first + lane_id();
    if (place >= places || (!is_guess && (live[first / kSpan] >> lane_id() & 1) == 0)) return;
    prefetch(columns + i64{place} * channels);
    prefetch(columns + i64{place} * channels + kWarpColumns / 2);
  };
  const int own_first = warp / kWarpsAcross * kSpan;
  constexpr int kStride = kWarpsDown * kSpan;
  for (int first = own_first; guesses != 0 && first < ahead; first += kStride) ask_for(first, true);
  wait_for_previous_kernel();

  for (int place = 8 * thread_id(); place < end - begin; place += 8 * kThreads)
    live_bytes[place / 8] = place < activations.places ? activations.live_bits(place) : 0;
  __syncthreads();
  for (int first = own_first; guesses == 0 && first < ahead; first += kStride)
    ask_for(first, false);

  const int own_place = lane_id() % 4 * 8;
  const Input* own_rows[BANDS];
#pragma unroll
  for (int band = 0; band < BANDS; ++band)
    own_rows[band] = activations.row(kBand * band + lane_id() / 4);
  const Half* own_values = columns + i64{own_first + own_place} * channels + lane_id() / 4 * 8;
  Sums sums = {};
#pragma unroll 1
  for (int first = own_first; first < places; first += kStride, own_values += kStride * channels) {
    ask_for(first + ahead, false);
    const u32 place = first + own_place;
    add_span(sums, own_rows, min(place, static_cast<u32>(places - 8)), live_bytes[place / 8],
             own_values, channels);
  }
  put_sums(sum, sums, warp);
}

}  // namespace hone::rwkv7_op
