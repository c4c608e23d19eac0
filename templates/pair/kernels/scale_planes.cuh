// Converts q, k or v to fp16, in a unit for each plane. A block takes one plane.
//
//   from, to  [rows, heads, length, WIDTH]
//   unit      one member of the first of [rows, heads] PlaneUnits
//   mask      [rows, length], if it `reads_mask`
//
// Constants: FROM and MASK, the types that it reads; WIDTH.
#include "common/tile/packed.cuh"
#include "common/tile/reduce.cuh"
#include "pair/kernels/units.cuh"

namespace hone::pair_op {

extern "C" __global__ void __launch_bounds__(kScaleThreads)
    pair_scale_planes(f16* to, float* unit, const FROM* from, const MASK* mask, int reads_mask,
                      int heads, int length) {
  using Run = Packed<FROM, kLaneChannels>;
  const int count = length * WIDTH;
  const i64 first = i64{blockIdx.x} * count;
  const auto is_open = [&](int at) {
    return reads_mask == 0 || mask == nullptr ||
           to_float(mask[i64{blockIdx.x} / heads * length + at / WIDTH]) != 0;
  };
  const auto for_each_run = [&](auto visit) {
#pragma unroll 4
    for (int at = thread_id() * kLaneChannels; at < count; at += kScaleThreads * kLaneChannels)
      visit(at, Run::load(from + first + at));
  };

  float of_all = 0;
  float of_open = 0;
  for_each_run([&](int at, const Run& run) {
    float largest = 0;
#pragma unroll
    for (int i = 0; i < kLaneChannels; ++i)
      largest = fmaxf(largest, isfinite(run(i)) ? fabsf(run(i)) : 0);
    of_all = fmaxf(of_all, largest);
    if (is_open(at)) of_open = fmaxf(of_open, largest);
  });
  // Masked keys may hold anything, so they set the unit only if the others cannot. They still count
  // where the bias shuts all the others, so there is room for them to be larger.
  constexpr float kRoom = 0x1p7F;
  const bool has_open = __syncthreads_or(of_open > 0 ? 1 : 0) != 0;
  const float own = unit_for(max_over_block(has_open ? of_open : of_all)) * kRoom;
  if (thread_id() == 0) unit[i64{blockIdx.x} * (kPlaneUnitsBytes / 4)] = own;

  const float factor = 1 / own;
  for_each_run([&](int at, const Run& run) {
    constexpr float kLargest = 65504;
    const bool is_masked = !is_open(at);
    Packed<f16, kLaneChannels>::of([&](int i) {
      const float value = run(i) * factor;
      return is_masked && fabsf(value) > kLargest ? copysignf(kLargest, value) : value;
    }).store(to + first + at);
  });
}

}  // namespace hone::pair_op
