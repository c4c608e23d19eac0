// The host device's twin of ptx/mma_f64.cuh.
#pragma once

#include "common/host/mma.cuh"

namespace hone::host {

struct MmaF64 {
  double* acc;
  const double* a;
  double b[2];

  HONE_HARDWARE static void combine(MmaF64* const* lanes) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      for (int i = 0; i < 4; ++i) {
        const int column = lane % 4 * 2 + i % 2;
        for (int k = 0; k < 8; ++k) {
          lanes[lane]->acc[i] += lanes[lane / 4 * 4 + k % 4]->a[k / 4 * 2 + i / 2] *
                                 lanes[4 * column + k % 4]->b[k / 4];
        }
      }
    }
  }
};

}  // namespace hone::host

namespace hone {

HONE_HARDWARE void mma_f64(double (&acc)[4], const double (&a)[4], double b_low, double b_high) {
  host::with_whole_warp("mma", host::MmaF64{acc, a, {b_low, b_high}});
}

}  // namespace hone
