// One warpgroup's product of 64 columns of weights by a block's activations, a k-tile at a time.
//
// The product is transposed. The weights are then the operand that wgmma takes from registers,
// where they can be converted to the type of each part. The parts lie in shared memory, so a block
// makes them once for all its warpgroups.
//
// Constants: as in activations.cuh; BLOCK_ROWS; TRANSPOSED, if the weights are [width, k].
#pragma once

#include "common/mma/warpgroup.cuh"
#include "rwkv7/ffn/kernels/activations.cuh"

namespace hone::rwkv7_op {

constexpr int kRun = kUnitBytes / sizeof(Input);
using Run = Packed<Input, kRun>;
using WeightTile = SharedTile<Half, kWarpgroupRows>;

/// The activations of a k-tile: a tile of low parts, and one or two of high parts.
struct PartTiles {
  static constexpr int kTileBytes = BLOCK_ROWS * kSwizzleBytes;

  u8* memory;

  __device__ __forceinline__ auto& low() const { return SharedTile<bf16, BLOCK_ROWS>::at(memory); }
  __device__ __forceinline__ auto& high(int index) const {
    return SharedTile<Either<kHasTwoParts, High, Half>, BLOCK_ROWS>::at(
        memory + ((kHasTwoParts ? 1 : 0) + index) * kTileBytes);
  }

  /// `k_index` is the first of the run's.
  __device__ __forceinline__ void put(int row, int k_index, const Run& inputs) const {
    const auto store = [&]<class T, int kCount>(auto& tile, int at,
                                                const Packed<T, kCount>& values) {
      constexpr int kInAUnit = kUnitBytes / sizeof(T);
      values.store(reinterpret_cast<T*>(tile.bytes() + swizzled(row, at / kInAUnit)) +
                   at % kInAUnit);
    };
    const auto whole = [&](int i) { return activation(inputs(i)); };
    if constexpr (!kHasTwoParts) return store(high(0), k_index, inputs);
    store(low(), k_index, low_parts<High, kRun, RELU != 0>(whole));
    if constexpr (kIsF16) {
      // A lane holds the weights at two neighbouring k indices, and TF32 wants them four apart. So
      // of each eight the even k indices come first. In the second tile the odd ones do, which
      // spares a bank conflict.
      const int index = k_index / 32;
#pragma unroll
      for (int odd = 0; odd < 2; ++odd) {
        store(high(index), k_index % 32 / 8 * 8 + 4 * (odd ^ index) + k_index % 8 / 2,
              Packed<float, kRun / 2>::of(
                  [&](int i) { return high_part<High>(whole(2 * i + odd)); }));
      }
    } else {
      store(high(0), k_index,
            Packed<bf16, kRun>::of([&](int i) { return high_part<High>(whole(i)); }));
    }
  }
};

class StreamProduct {
 public:
  /// Takes the warp's 16 columns out of its warpgroup's tile, which is then free.
  __device__ __forceinline__ void load_weights(const WeightTile& tile, int warp) {
    // The last products read unconverted weights from these very registers.
    if constexpr (!kConverts) wait();
#pragma unroll
    for (int step = 0; step < kStepsPerKTile; ++step)
      weights_[step] =
          TRANSPOSED != 0 ? tile.load(warp % 4, step) : tile.load_transposed(step, warp % 4);
  }

  /// The parts must stay until wait().
  __device__ __forceinline__ void start(const PartTiles& parts) {
#pragma unroll
    for (int step = 0; step < kStepsPerKTile; ++step) {
      const Fragment& weights = weights_[step];
      if constexpr (kConverts) {
        // So that only two steps' conversions take registers.
        if (step >= 2) wgmma_wait<1>();
        const int index = step / 2;
        const Fragment halves[2] = {as_tf32(weights, 0, index), as_tf32(weights, 1, index)};
        const Fragment rounded = as_bf16(weights);
        wgmma_fence();
#pragma unroll
        for (int half = 0; half < 2; ++half)
          warpgroup_product(acc_, halves[half], parts.high(index), step % 2 * 2 + half);
        warpgroup_product(acc_, rounded, parts.low(), step);
      } else {
        wgmma_fence();
        warpgroup_product(acc_, weights, parts.high(0), step);
        if constexpr (kHasTwoParts) warpgroup_product(acc_, weights, parts.low(), step);
      }
      wgmma_commit();
    }
  }

  __device__ __forceinline__ void wait() { wait_for_products(acc_); }

  /// After wait(), this calls put(row, column, values) for the lane's pairs of the warp's columns.
  template <class Put>
  __device__ __forceinline__ void finish(Put put) const {
    // A lane has two rows of one column, and trades one of them with the lane of the next column.
    const int column = lane_id() / 4;
    const bool is_odd = column % 2 != 0;
#pragma unroll
    for (int i = 0; i < BLOCK_ROWS / 4; ++i) {
      const float* rows = acc_[i / 2] + i % 2 * 2;
      const float other = __shfl_xor_sync(kAllLanes, is_odd ? rows[0] : rows[1], 4);
      put(i / 2 * 8 + lane_id() % 4 * 2 + column % 2, i % 2 * 8 + column / 2 * 2,
          is_odd ? float2{other, rows[1]} : float2{rows[0], other});
    }
  }

 private:
  static constexpr bool kConverts = kHasTwoParts && kIsF16;

  /// Half of the k indices, in the order of that tile of high parts.
  __device__ __forceinline__ static Fragment as_tf32(const Fragment& weights, int half, int index) {
    Fragment wide;
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const float2 pair = unpack<f16>(weights.words[2 * half + word % 2]);
      wide.words[word] = __float_as_uint(word / 2 == index ? pair.x : pair.y);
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

  Fragment weights_[kStepsPerKTile];
  Accumulator<BLOCK_ROWS> acc_ = {};
};

}  // namespace hone::rwkv7_op
