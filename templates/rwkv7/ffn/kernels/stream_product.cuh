// One group's product of 64 columns of weights by a block's activations, 64 places at a time.
//
// The product is transposed. The weights are then the operand that wgmma takes from registers,
// where they can be converted to the type of each part. The parts lie in shared memory, so a block
// makes them once for all its groups.
//
// Constants: as in activations.cuh; BLOCK_ROWS; TRANSPOSED, if the weights are [width, depth].
#pragma once

#include "common/primitives.cuh"
#include "common/swizzle.cuh"
#include "rwkv7/ffn/kernels/parts.cuh"

namespace hone::rwkv7_op {

constexpr int kRun = kUnitBytes / sizeof(Input);
using Run = Packed<Input, kRun>;

/// The activations at 64 places: a slab of low parts, and one or two of high parts.
struct PartSlabs {
  static constexpr int kSlabBytes = BLOCK_ROWS * kSlabRowBytes;

  u8* memory;

  __device__ __forceinline__ u8* low() const { return memory; }
  __device__ __forceinline__ u8* high(int slab) const {
    return memory + ((kHasTwoParts ? 1 : 0) + slab) * kSlabBytes;
  }

  /// `place` is the first of the run's.
  __device__ __forceinline__ void put(int row, int place, const Run& inputs) const {
    const auto store = [&]<class T, int kCount>(u8* slab, int at, const Packed<T, kCount>& values) {
      constexpr int kInAUnit = kUnitBytes / sizeof(T);
      values.store(reinterpret_cast<T*>(slab + swizzled(row, at / kInAUnit)) + at % kInAUnit);
    };
    const auto whole = [&](int i) { return activation(inputs(i)); };
    if constexpr (!kHasTwoParts) return store(high(0), place, inputs);
    store(low(), place, low_parts<kRun>(whole));
    if constexpr (kIsF16) {
      // A lane holds the weights at two neighbouring places, and TF32 wants them four apart. So of
      // each eight the even places come first. In the second slab the odd ones do, which spares a
      // bank conflict.
      const int slab = place / 32;
#pragma unroll
      for (int odd = 0; odd < 2; ++odd) {
        store(high(slab), place % 32 / 8 * 8 + 4 * (odd ^ slab) + place % 8 / 2,
              Packed<float, kRun / 2>::of([&](int i) { return high_part(whole(2 * i + odd)); }));
      }
    } else {
      store(high(0), place, Packed<bf16, kRun>::of([&](int i) { return high_part(whole(i)); }));
    }
  }
};

class StreamProduct {
 public:
  /// Takes the warp's 16 columns out of its group's tile, which is then free.
  __device__ __forceinline__ void load_weights(const u8* tile, int warp) {
    // The last products read unconverted weights from these very registers.
    if constexpr (!kConverts) wait();
    const int lane = lane_id();
    const int eight_columns = 2 * (warp % 4) + lane / 8 % 2;
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const int eight_places = 2 * step + lane / 16;
      weights_[step] =
          TRANSPOSED != 0
              ? load_matrices(tile + swizzled(8 * eight_columns + lane % 8, eight_places))
              : load_matrices_transposed(tile +
                                         swizzled(8 * eight_places + lane % 8, eight_columns));
    }
  }

  /// The parts must stay until wait().
  __device__ __forceinline__ void start(const PartSlabs& parts) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const Fragment& weights = weights_[step];
      if constexpr (kConverts) {
        // So that only two steps' conversions take registers.
        if (step >= 2) wgmma_wait<1>();
        const int slab = step / 2;
        const Fragment halves[2] = {as_tf32(weights, 0, slab), as_tf32(weights, 1, slab)};
        const Fragment rounded = as_bf16(weights);
        wgmma_begin();
        wgmma<float>(sums_, halves[0], parts.high(slab), step % 2 * 2);
        wgmma<float>(sums_, halves[1], parts.high(slab), step % 2 * 2 + 1);
        wgmma<bf16>(sums_, rounded, parts.low(), step);
      } else {
        wgmma_begin();
        wgmma<Half>(sums_, weights, parts.high(0), step);
        if constexpr (kHasTwoParts) wgmma<Half>(sums_, weights, parts.low(), step);
      }
      wgmma_commit();
    }
  }

  __device__ __forceinline__ void wait() {
    wgmma_wait<0>();
    pin_registers(sums_);
  }

  /// After wait(), this calls put(row, column, sums) for the lane's pairs of the warp's columns.
  template <class Put>
  __device__ __forceinline__ void finish(Put put) const {
    // A lane has two rows of one column, and trades one of them with the lane of the next column.
    const int column = lane_id() / 4;
    const bool is_odd = column % 2 != 0;
#pragma unroll
    for (int i = 0; i < BLOCK_ROWS / 4; ++i) {
      const float* rows = sums_[i / 2] + i % 2 * 2;
      const float other = __shfl_xor_sync(kAllLanes, is_odd ? rows[0] : rows[1], 4);
      put(i / 2 * 8 + lane_id() % 4 * 2 + column % 2, i % 2 * 8 + column / 2 * 2,
          is_odd ? float2{other, rows[1]} : float2{rows[0], other});
    }
  }

 private:
  static constexpr bool kConverts = kHasTwoParts && kIsF16;
  static constexpr int kSteps = kSlabDepth / kStepDepth;

  /// Half of the places, in the order of that slab of high parts.
  __device__ __forceinline__ static Fragment as_tf32(const Fragment& weights, int half, int slab) {
    Fragment wide;
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const float2 pair = unpack<f16>(weights.words[2 * half + word % 2]);
      wide.words[word] = __float_as_uint(word / 2 == slab ? pair.x : pair.y);
    }
    return wide;
  }

  __device__ __forceinline__ static Fragment as_bf16(const Fragment& weights) {
    Fragment rounded;
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const float2 pair = unpack<f16>(weights.words[word]);
      rounded.words[word] = pack<bf16>(pair.x, pair.y);
    }
    return rounded;
  }

  Fragment weights_[kSteps];
  Accumulator<BLOCK_ROWS> sums_ = {};
};

}  // namespace hone::rwkv7_op
