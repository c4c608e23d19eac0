// The host device's twin of ptx/mma.cuh.
#pragma once

#include "common/host/numeric.cuh"

namespace hone::host {

/// As converge(), for the instructions that need all 32 lanes.
template <class Lane>
struct WholeWarp : Lane {
  HONE_HARDWARE static void combine(Lane* const* lanes) {
    for (int i = 0; i < kWarpSize; ++i) {
      if (lanes[i] == nullptr) fault("a matrix instruction needs all 32 lanes of its warp");
    }
    Lane::combine(lanes);
  }
};

template <class Lane>
HONE_HARDWARE Lane with_whole_warp(const char* name, const Lane& lane) {
  WholeWarp<Lane> mine{lane};
  converge(~0U, name, mine);
  return mine;
}

template <bool kStore, bool kTransposed>
struct MatrixMove {
  u16* row;
  Fragment fragment;

  HONE_HARDWARE static void combine(MatrixMove* const* lanes) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      auto* held = reinterpret_cast<u16*>(lanes[lane]->fragment.words);
      for (int i = 0; i < 8; ++i) {
        const int row = lane / 4;
        const int column = lane % 4 * 2 + i % 2;
        u16& shared =
            lanes[i / 2 * 8 + (kTransposed ? column : row)]->row[kTransposed ? row : column];
        (kStore ? shared : held[i]) = kStore ? held[i] : shared;
      }
    }
  }

  HONE_HARDWARE static Fragment run(const void* row, const Fragment& fragment) {
    check_access(row, 16, kStore);
    note_touch(row, kStore);
    const MatrixMove mine{static_cast<u16*>(const_cast<void*>(row)), fragment};
    return with_whole_warp(kStore ? "stmatrix" : "ldmatrix", mine).fragment;
  }
};

template <class Half>
HONE_HARDWARE float widen(u16 bits) {
  return kSame<Half, f16> ? widen_f16(bits) : widen_bf16(bits);
}

HONE_HARDWARE float as_tf32(u32 bits) { return __uint_as_float(bits & kTf32Bits); }

/// A warp's left operand: 16x16, or 16x8 of TF32.
struct LeftOperand {
  float values[16][16];

  template <class T>
  HONE_HARDWARE void take(int lane, const Fragment& fragment) {
    for (int word = 0; word < 4; ++word)
      put<T>(values[lane / 4 + word % 2 * 8], 1, lane, word / 2, fragment.words[word]);
  }

  /// Spreads a lane's word over its k indices in one half of K, which lie `stride` floats apart.
  template <class T>
  HONE_HARDWARE static void put(float* line, int stride, int lane, int half, u32 word) {
    if constexpr (kSame<T, float>) {
      line[(lane % 4 + 4 * half) * stride] = as_tf32(word);
    } else {
      for (int i = 0; i < 2; ++i)
        line[(lane % 4 * 2 + 8 * half + i) * stride] = widen<T>(word >> 16 * i & 0xFFFF);
    }
  }

  /// Adds this lane's part of the product with b[16][8] to its four accumulators.
  HONE_HARDWARE void multiply(int lane, const float (&b)[16][8], float* acc) const {
    float products[4] = {};
    for (int k = 0; k < 16; ++k) {
      const float upper = values[lane / 4][k];
      const float lower = values[lane / 4 + 8][k];
      const float* pair = &b[k][lane % 4 * 2];
      products[0] += upper * pair[0];
      products[1] += upper * pair[1];
      products[2] += lower * pair[0];
      products[3] += lower * pair[1];
    }
    for (int i = 0; i < 4; ++i) acc[i] += products[i];
  }
};

template <class T>
struct Mma {
  float* acc;
  Fragment a;
  u32 b[2];

  HONE_HARDWARE static void combine(Mma* const* lanes) {
    LeftOperand a = {};
    float b[16][8] = {};
    for (int lane = 0; lane < kWarpSize; ++lane) {
      a.take<T>(lane, lanes[lane]->a);
      for (int half = 0; half < 2; ++half)
        LeftOperand::put<T>(&b[0][lane / 4], 8, lane, half, lanes[lane]->b[half]);
    }
    for (int lane = 0; lane < kWarpSize; ++lane) a.multiply(lane, b, lanes[lane]->acc);
  }
};

}  // namespace hone::host

namespace hone {

HONE_HARDWARE Fragment load_matrices(const void* row) {
  return host::MatrixMove<false, false>::run(row, {});
}

HONE_HARDWARE Fragment load_matrices_transposed(const void* row) {
  return host::MatrixMove<false, true>::run(row, {});
}

HONE_HARDWARE void store_matrices(void* row, const Fragment& fragment) {
  host::MatrixMove<true, false>::run(row, fragment);
}

HONE_HARDWARE void store_matrices_transposed(void* row, const Fragment& fragment) {
  host::MatrixMove<true, true>::run(row, fragment);
}

template <class Half = f16>
HONE_HARDWARE void mma(float (&acc)[4], const Fragment& a, u32 b_low, u32 b_high) {
  host::with_whole_warp("mma", host::Mma<Half>{acc, a, {b_low, b_high}});
}

HONE_HARDWARE void mma_tf32(float (&acc)[4], const Fragment& a, float b_low, float b_high) {
  host::with_whole_warp(
      "mma", host::Mma<float>{acc, a, {__float_as_uint(b_low), __float_as_uint(b_high)}});
}

}  // namespace hone
