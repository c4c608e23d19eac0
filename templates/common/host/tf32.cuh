// The host device's twin of ptx/tf32.cuh.
#pragma once

#include "common/host/mma.cuh"

namespace hone {

constexpr u32 kTf32Bits = 0xFFFFE000;

namespace host {

struct MmaTf32 {
  float* sums;
  Fragment a;
  float b[2];

  HONE_HARDWARE static void combine(MmaTf32* const* lanes) {
    LeftOperand a = {};
    float b[16][8] = {};
    for (int lane = 0; lane < kWarpSize; ++lane) {
      for (int i = 0; i < 4; ++i) {
        a.values[lane / 4 + i % 2 * 8][lane % 4 + i / 2 * 4] =
            __uint_as_float(lanes[lane]->a.words[i] & kTf32Bits);
      }
      for (int i = 0; i < 2; ++i)
        b[lane % 4 + 4 * i][lane / 4] =
            __uint_as_float(__float_as_uint(lanes[lane]->b[i]) & kTf32Bits);
    }
    for (int lane = 0; lane < kWarpSize; ++lane) a.multiply(lane, b, lanes[lane]->sums);
  }
};

}  // namespace host

HONE_HARDWARE void mma_tf32(float (&sum)[4], const Fragment& a, float b_low, float b_high) {
  host::with_whole_warp("mma", host::MmaTf32{sum, a, {b_low, b_high}});
}

}  // namespace hone
