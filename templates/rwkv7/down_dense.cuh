// What comes before and after cuBLAS in a dense down projection.
//
// Scaled into fp16, a square under 2^-28 of its row's largest is faint: it loses bits. That matters
// only if the large ones add little to the sums, and then the lost bits are multiplied in fp32.
//
// Constants: as in activations.cuh.
#include "rwkv7/activations.cuh"

namespace hone::rwkv7_op {

/// Rounding costs a row's squares 0.43 of Half's roundoff in RMS, but up to all of it if they are
/// few or alike. Such a row is scaled again, a little smaller. Averaged over these scales no square
/// of a 16-bit input loses over 0.6, so one of them suits any row.
constexpr float kRoundoff = kIsF16 ? 0x1p-11F : 0x1p-8F;
constexpr float kMostLoss = 0.625F * kRoundoff;
constexpr int kScales = 8;
constexpr float kScaleStep = 0.917F;

/// Brings a row's activations into Half's range.
struct Scale {
  float down;

  /// A power of two. bf16 never needs them smaller.
  __device__ __forceinline__ static Scale for_largest(float largest) {
    const int exponent = max(static_cast<int>(__float_as_uint(largest) >> 23) - 127, -100);
    const int shift = kIsF16 ? min(exponent, 127) - 14 : min(exponent, 0);
    return {__int_as_float((127 - shift) << 23)};
  }

  /// What brings their products back.
  __device__ __forceinline__ float up() const { return 1 / down; }

  __device__ __forceinline__ bool is_faint(float square) const {
    return kIsF16 && square > 0 && square < 0x1p-14F * up();
  }

  __device__ __forceinline__ float lost_of(float square) const {
    return is_faint(square) ? square - to_float(from_float<Half>(square * down)) * up() : 0;
  }
};

struct alignas(8) ScaledRow {
  Scale scale;
  u32 faint_squares;
};
static_assert(sizeof(ScaledRow) == kScaledRowBytes);

/// What scaling has cost a thread's share of a row.
struct Loss {
  /// The squared errors, less what kMostLoss allows, in units of the largest square.
  float excess = 0;
  u32 faint_squares = 0;
};

__device__ __forceinline__ Loss scale_row(Half* scaled, const Input* input, int depth, Scale scale,
                                          float largest) {
  const float unit = fast_reciprocal(largest * scale.down);
  Loss loss;
#pragma unroll 2
  for (int at = 8 * thread_id(); at < depth; at += 8 * static_cast<int>(blockDim.x)) {
    const auto inputs = Packed<Input, 8>::load(input + at);
    const auto exact = [&](int i) { return activation(inputs(i)) * scale.down; };
    const auto rounded = Packed<Half, 8>::of(exact);
    rounded.store(scaled + at);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float error = (rounded(i) - exact(i)) * unit;
      const float allowed = exact(i) * (kMostLoss * unit);
      loss.excess += error * error - allowed * allowed;
      loss.faint_squares += scale.is_faint(activation(inputs(i))) ? 1 : 0;
    }
  }
  return loss;
}

/// The whole block calls this, with an `of_warps` that it has not used before.
__device__ __forceinline__ float sum_over_block(float value, float (&of_warps)[32]) {
  value = sum_over_lanes(value);
  if (lane_id() == 0) of_warps[thread_id() / 32] = value;
  __syncthreads();
  return sum_over_lanes(lane_id() < static_cast<int>(blockDim.x / 32) ? of_warps[lane_id()] : 0);
}

/// A block scales one row.
extern "C" __global__ void __launch_bounds__(1024)
    rwkv7_scale_rows(Half* scaled, ScaledRow* rows, const Input* input, int depth) {
  const int threads = static_cast<int>(blockDim.x);
  const int row = static_cast<int>(blockIdx.x);
  let_next_kernel_start();
  const i64 start = i64{row} * depth;
  for (int at = 32 * thread_id(); at < depth; at += 32 * threads) prefetch(input + start + at);
  wait_for_previous_kernel();

  if (thread_id() == 0) rows[row].faint_squares = 0;
  float largest = 0;
#pragma unroll 4
  for (int at = 8 * thread_id(); at < depth; at += 8 * threads) {
    const auto inputs = Packed<Input, 8>::load(input + start + at);
#pragma unroll
    for (int i = 0; i < 8; ++i) largest = fmaxf(largest, activation(inputs(i)));
  }
  largest = max_over_block(largest);

  __shared__ float excesses[kScales][32];
  Scale scale = Scale::for_largest(largest);
  Loss loss;
#pragma unroll 1
  for (int tried = 1;; ++tried, scale.down *= kScaleStep) {
    loss = scale_row(scaled + start, input + start, depth, scale, largest);
    // A row of zeros, or one that is not finite, has a NaN for its excess.
    if (tried == kScales || !(sum_over_block(loss.excess, excesses[tried]) > 0)) break;
  }
  if (thread_id() == 0) rows[row].scale = scale;
  if (loss.faint_squares != 0) atomicAdd(&rows[row].faint_squares, loss.faint_squares);
}

/// Whether a warp's scaled sums could be off by 2^-13 of their RMS. A faint square loses at most
/// 2^-25, and meets a value under 2^16.
__device__ __forceinline__ bool loss_may_show(const Packed<float, 4>& sums, u32 faint_squares) {
  float squares = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) squares += sums(i) * sums(i);
  const float least_rms = 16 * static_cast<float>(faint_squares);
  return sum_over_lanes(squares) < 4 * 32 * least_rms * least_rms;
}

/// The whole warp calls this. `columns` is the lane's four of `value`.
__device__ __forceinline__ void add_lost(float (&totals)[4], Scale scale, const Input* input,
                                         const Half* columns, int channels, int depth) {
#pragma unroll 1
  for (int first = 0; first < depth; first += 8 * 32) {
    const int own = first + 8 * lane_id();
    const auto inputs = own < depth ? Packed<Input, 8>::load(input + own) : Packed<Input, 8>{};
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float own_lost = scale.lost_of(activation(inputs(i)));
#pragma unroll 1
      for (u32 lanes = __ballot_sync(kAllLanes, own_lost != 0 ? 1 : 0); lanes != 0;
           lanes &= lanes - 1) {
        const int lane = __ffs(static_cast<int>(lanes)) - 1;
        const float lost = __shfl_sync(kAllLanes, own_lost, lane);
        const auto values = Packed<Half, 4>::load(columns + i64{first + 8 * lane + i} * channels);
#pragma unroll
        for (int j = 0; j < 4; ++j) totals[j] += lost * values(j);
      }
    }
  }
}

/// A warp undoes the scale for some columns of one row.
extern "C" __global__ void __launch_bounds__(kDenseBlockColumns / 4, 12)
    rwkv7_restore_rows(Half* out, const float* sums, const ScaledRow* rows, const Input* input,
                       const Half* value, int channels, int depth) {
  let_next_kernel_start();
  const u32 blocks_across = (channels - 1) / kDenseBlockColumns + 1;
  const i64 row = blockIdx.x / blocks_across;
  const int wanted =
      static_cast<int>(blockIdx.x % blocks_across) * kDenseBlockColumns + 4 * thread_id();
  // Lanes past the row's end still take part in the warp's work.
  const bool is_inside = wanted < channels;
  const int column = is_inside ? wanted : 0;
  wait_for_previous_kernel();
  if (wanted - 4 * lane_id() >= channels) return;

  const auto four =
      is_inside ? Packed<float, 4>::load(sums + row * channels + column) : Packed<float, 4>{};
  const ScaledRow scaled = rows[row];
  float totals[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) totals[i] = four(i) * scaled.scale.up();
  if (kIsF16 && scaled.faint_squares != 0 && loss_may_show(four, scaled.faint_squares))
    add_lost(totals, scaled.scale, input + row * depth, value + column, channels, depth);
  if (is_inside)
    Packed<Half, 4>::of([&](int i) { return totals[i]; }).store(out + row * channels + column);
}

}  // namespace hone::rwkv7_op
