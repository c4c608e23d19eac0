// What comes before and after cuBLAS when the activations are squares or floats.
//
// Each row is scaled into the weights' type. With two parts, what its rounding lost becomes another
// row of the product. In fp16 an activation under 2^-28 of its row's largest is faint: it loses
// bits even so. That matters only if the large ones add little to the sums, and then the lost bits
// are multiplied in fp32.
//
// Constants: as in activations.cuh; PARTS, 1 or 2; TRANSPOSED, if the weights are [width, k].
#include "rwkv7/ffn/kernels/activations.cuh"

namespace hone::rwkv7_op {

/// Lifts the low part to the size of the high one, clear of fp16's subnormals.
constexpr float kLowGain = kIsF16 ? 0x1p11F : 1;
/// Of a scaled activation that is faint.
constexpr float kMostLoss = PARTS == 2 ? 0x1p-25F / kLowGain : 0x1p-25F;

__device__ __forceinline__ float rounded(float value) { return to_float(from_float<Half>(value)); }

/// An infinity has none.
__device__ __forceinline__ float low_part(float scaled, float high) {
  const float rest = scaled - high;
  return fabsf(rest) <= fabsf(scaled) ? rest * kLowGain : 0;
}

/// Brings a row's activations into Half's range.
struct Scale {
  float down;

  /// A power of two. bf16 never needs them smaller.
  __device__ __forceinline__ static Scale for_largest(float largest) {
    const int exponent = max(static_cast<int>(__float_as_uint(largest) >> 23) - 127, -100);
    const int shift = kIsF16 ? min(exponent, 127) - 14 : min(exponent, 0);
    return {power_of_two(-shift)};
  }

  /// What brings their products back.
  __device__ __forceinline__ float up() const { return 1 / down; }

  __device__ __forceinline__ bool is_faint(float whole) const {
    return kIsF16 && whole != 0 && fabsf(whole) < 0x1p-14F * up();
  }

  __device__ __forceinline__ float lost_of(float whole) const {
    if (!is_faint(whole)) return 0;
    const float high = rounded(whole * down);
    const float low = PARTS == 2 ? rounded(low_part(whole * down, high)) / kLowGain : 0;
    return whole - (high + low) * up();
  }
};

struct alignas(8) ScaledRow {
  Scale scale;
  u32 faint_count;
};
static_assert(sizeof(ScaledRow) == kScaledRowBytes);

/// A block scales one row. `parts` is [rows, PARTS, k].
extern "C" __global__ void __launch_bounds__(1024)
    rwkv7_scale_rows(Half* parts, ScaledRow* rows, const Input* input, int k) {
  const int threads = static_cast<int>(blockDim.x);
  const i64 row = blockIdx.x;
  let_next_kernel_start();
  input += row * k;
  parts += row * PARTS * k;
  for (int at = 32 * thread_id(); at < k; at += 32 * threads) prefetch(input + at);
  wait_for_previous_kernel();

  if (thread_id() == 0) rows[row].faint_count = 0;
  float largest = 0;
#pragma unroll 4
  for (int at = 8 * thread_id(); at < k; at += 8 * threads) {
    const auto inputs = Packed<Input, 8>::load(input + at);
#pragma unroll
    for (int i = 0; i < 8; ++i) largest = fmaxf(largest, fabsf(activation(inputs(i))));
  }
  const Scale scale = Scale::for_largest(max_over_block(largest));

  u32 faint_count = 0;
#pragma unroll 2
  for (int at = 8 * thread_id(); at < k; at += 8 * threads) {
    const auto inputs = Packed<Input, 8>::load(input + at);
    const auto scaled = [&](int i) { return activation(inputs(i)) * scale.down; };
    const auto high = Packed<Half, 8>::of(scaled);
    high.store(parts + at);
    if constexpr (PARTS == 2) {
      Packed<Half, 8>::of([&](int i) {
        return low_part(scaled(i), high(i));
      }).store(parts + k + at);
    }
#pragma unroll
    for (int i = 0; i < 8; ++i) faint_count += scale.is_faint(activation(inputs(i))) ? 1 : 0;
  }
  if (thread_id() == 0) rows[row].scale = scale;
  if (faint_count != 0) atomicAdd(&rows[row].faint_count, faint_count);
}

/// Whether a warp's scaled sums could be off by 2^-13 of their RMS. A weight is under 2^16.
__device__ __forceinline__ bool loss_may_show(const float (&totals)[4], u32 faint_count) {
  float squares = 0;
#pragma unroll
  for (const float sum : totals) squares += sum * sum;
  const float least_rms = kMostLoss * 0x1p29F * static_cast<float>(faint_count);
  return sum_over_lanes(squares) < 4 * 32 * least_rms * least_rms;
}

/// The whole warp calls this. The lane's four columns start at `column`.
__device__ __forceinline__ void add_lost(float (&totals)[4], Scale scale, const Input* input,
                                         const Half* weights, i64 column, int width, int k) {
#pragma unroll 1
  for (int first = 0; first < k; first += 8 * 32) {
    const int own = first + 8 * lane_id();
    const auto inputs = own < k ? Packed<Input, 8>::load(input + own) : Packed<Input, 8>{};
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float own_lost = scale.lost_of(activation(inputs(i)));
#pragma unroll 1
      for (u32 lanes = __ballot_sync(kAllLanes, own_lost != 0 ? 1 : 0); lanes != 0;
           lanes &= lanes - 1) {
        const int lane = __ffs(static_cast<int>(lanes)) - 1;
        const float lost = __shfl_sync(kAllLanes, own_lost, lane);
        const i64 k_index = first + 8 * lane + i;
        const Half* four =
            weights + (TRANSPOSED != 0 ? column * k + k_index : k_index * width + column);
#pragma unroll
        for (int j = 0; j < 4; ++j) totals[j] += lost * to_float(four[TRANSPOSED != 0 ? j * k : j]);
      }
    }
  }
}

/// A warp adds the parts and undoes the scale, for some columns of one row.
extern "C" __global__ void __launch_bounds__(kDenseBlockColumns / 4, 12)
    rwkv7_restore_rows(Output* out, const float* products, const ScaledRow* rows,
                       const Input* input, const Half* weights, int width, int k) {
  let_next_kernel_start();
  const u32 blocks_across = (width - 1) / kDenseBlockColumns + 1;
  const i64 row = blockIdx.x / blocks_across;
  const int wanted =
      static_cast<int>(blockIdx.x % blocks_across) * kDenseBlockColumns + 4 * thread_id();
  // Lanes past the row's end still take part in the warp's work.
  const bool is_inside = wanted < width;
  const int column = is_inside ? wanted : 0;
  wait_for_previous_kernel();
  if (wanted - 4 * lane_id() >= width) return;

  float totals[4] = {};
#pragma unroll
  for (int part = 0; part < PARTS && is_inside; ++part) {
    const auto four = Packed<float, 4>::load(products + (row * PARTS + part) * width + column);
#pragma unroll
    for (int i = 0; i < 4; ++i) totals[i] += part == 0 ? four(i) : four(i) / kLowGain;
  }
  const ScaledRow scaled = rows[row];
  const bool adds_lost =
      kIsF16 && scaled.faint_count != 0 && loss_may_show(totals, scaled.faint_count);
#pragma unroll
  for (float& total : totals) total *= scaled.scale.up();
  if (adds_lost) add_lost(totals, scaled.scale, input + row * k, weights, column, width, k);
  if (is_inside)
    Packed<Output, 4>::of([&](int i) { return totals[i]; }).store(out + row * width + column);
}

}  // namespace hone::rwkv7_op
