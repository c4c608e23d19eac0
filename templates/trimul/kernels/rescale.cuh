// Between the front and the contraction: scales up the planes of a and b that came out far below
// their bound, as behind a nearly shut gate, since t would underflow fp16. It does the same for
// faint lines, and works out what turns t back. A block takes one channel of one sample, and mostly
// reads just a glimpse of it.
//
//   planes  [SIDES, HIDDEN, samples, plane_size] PLANE, the first part of what the front wrote
//   units   [3, samples, HIDDEN]: what 1 stands for in a plane of a, of b and of t
//   gains   [samples, n], for the planes' `lines`. Like the mask, it starts at the first of those
//
// Constants: as in form.cuh; PLANE, MASK and SIDES, as in the front.
#include "trimul/kernels/faint_lines.cuh"
#include "trimul/kernels/form.cuh"

namespace hone::trimul_op {

using Vector = Packed<PLANE, 8>;

/// Otherwise t has fp32's range.
constexpr bool kRescales = PARTS == 1 && kSame<PLANE, f16>;
/// With a value this large in both planes, t is clear of fp16's subnormals.
constexpr float kLargeEnough = kPlaneBound / 128;

__device__ __forceinline__ float largest_of(const Vector& vector) {
  float largest = 0;
#pragma unroll
  for (int i = 0; i < 8; ++i) largest = fmaxf(largest, fabsf(vector(i)));
  return largest;
}

/// Returns the factor, a power of two. A large value in the glimpse saves the search.
__device__ __forceinline__ float scale_up(Vector* plane, int vectors, float glimpsed) {
  if (__syncthreads_or(glimpsed >= kLargeEnough ? 1 : 0) != 0) return 1;
  const auto threads = static_cast<int>(blockDim.x);
  float largest = 0;
#pragma unroll 8
  for (int at = thread_id(); at < vectors; at += threads)
    largest = fmaxf(largest, largest_of(plane[at]));
  largest = max_over_block(largest);
  if (largest == 0 || largest >= kLargeEnough) return 1;

  const float factor = kPlaneBound / 2 / power_of_two_below(largest);
  constexpr int kInFlight = 8;
  for (int first = thread_id(); first < vectors; first += kInFlight * threads) {
    Vector loaded[kInFlight] = {};
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * threads < vectors) loaded[i] = plane[first + i * threads];
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * threads < vectors)
        plane[first + i * threads] = Vector::of([&](int k) { return factor * loaded[i](k); });
    }
  }
  return factor;
}

/// With one side, `first_side` says which, and b comes before a.
extern "C" __global__ void __launch_bounds__(kMostRescaleThreads)
    trimul_rescale(float* units, float* gains, Vector* planes, const u8* packed, const MASK* mask,
                   const float* mask_parts, int parts, int first_side, int plane_size, int pitch,
                   int lines, int are_columns, int n) {
  const i64 stack = gridDim.x;
  const auto sample = static_cast<int>(blockIdx.x / HIDDEN);
  const int vectors = plane_size / 8;
  const i64 own_plane = blockIdx.x % HIDDEN * (stack / HIDDEN) + sample;
  const auto plane = [&](int side) { return planes + (side * stack + own_plane) * vectors; };
  const int spots = min(static_cast<int>(blockDim.x / 32), 8);
  const int glimpse = vectors / spots * (warp_id() % spots) + lane_id();
  let_next_kernel_start();
  wait_for_previous_kernel();

  const auto& header = *reinterpret_cast<const PackedHeader*>(packed);
  float glimpsed[SIDES];
  float bounds[SIDES];
#pragma unroll
  for (int side = 0; side < SIDES; ++side) {
    glimpsed[side] = kRescales ? largest_of(plane(side)[glimpse]) : 0;
    bounds[side] = header.bound[first_side + side][blockIdx.x % HIDDEN];
  }
  const MaskSize size = MaskSize::of(mask_parts, parts, sample);
  const bool may_be_faint = kRescales && size.is_soft;
  const bool writes_gains = blockIdx.x % HIDDEN == 0;
  for (int first = 32 * warp_id(); first < lines && (may_be_faint || writes_gains);
       first += static_cast<int>(blockDim.x)) {
    const int line = first + lane_id();
    float gain = 1;
    if (may_be_faint && line < lines) {
      gain = gain_of_line(mask + i64{sample} * n * n + (are_columns != 0 ? line : line * n),
                          are_columns != 0 ? n : 1, n, size.largest);
    }
    if (writes_gains && line < lines) gains[sample * n + line] = gain;
    for (int side = 0; side < SIDES && may_be_faint; ++side) {
      amplify_lines(
          reinterpret_cast<PLANE*>(plane(side)) + (are_columns != 0 ? first : first * pitch), pitch,
          n, are_columns != 0, gain);
    }
  }
  float own[SIDES];
#pragma unroll
  for (int side = 0; side < SIDES; ++side) {
    const float factor = kRescales ? scale_up(plane(side), vectors, glimpsed[side]) : 1;
    own[side] = bounds[side] * (size.largest / kPlaneBound) / factor;
  }
  if (thread_id() != 0) return;
  float* const unit = units + blockIdx.x;
#pragma unroll
  for (int side = 0; side < SIDES; ++side) unit[(first_side + side) * stack] = own[side];
  if (first_side == 0)
    unit[2 * stack] = own[0] * (static_cast<float>(n) / kProductScale) * unit[stack];
}

}  // namespace hone::trimul_op
