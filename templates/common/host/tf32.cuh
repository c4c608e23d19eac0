// The host device's twin of ptx/tf32.cuh.
#pragma once

#include "common/host/mma.cuh"

namespace hone::host {

constexpr u32 kTf32Bits = 0xFFFFE000;

struct MmaTf32 {
  float* sums;
  Fragment a;
  u32 b[2];

  HONE_HARDWARE static void combine(MmaTf32* const* lanes) {
    LeftOperand a = {};
    float b[16][8] = {};
    for (int lane = 0; lane < kWarpSize; ++lane) {
      for (int i = 0; i < 4; ++i) {
        a.values[lane / 4 + i % 2 * 8][lane % 4 + i / 2 * 4] =
            __uint_as_float(lanes[lane]->a.words[i] & kTf32Bits);
      }
      for (int i = 0; i < 2; ++i)
        b[lane % 4 + 4 * i][lane / 4] = __uint_as_float(lanes[lane]->b[i] & kTf32Bits);
    }
    for (int lane = 0; lane < kWarpSize; ++lane) a.multiply(lane, b, lanes[lane]->sums);
  }
};

}  // namespace hone::host

namespace hone {

HONE_HARDWARE u32 to_tf32(float value) {
  const u32 bits = __float_as_uint(value);
  return (value != value ? 0x7FFFFFFF : bits + 0xFFF + (bits >> 13 & 1)) & host::kTf32Bits;
}

HONE_HARDWARE void mma_tf32(float (&sum)[4], const Fragment& a, u32 b_low, u32 b_high) {
  host::with_whole_warp("mma", host::MmaTf32{sum, a, {b_low, b_high}});
}

}  // namespace hone
