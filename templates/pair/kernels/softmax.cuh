// The online softmax of a warpgroup's 64 queries, over one tile of keys after another.
//
// Constants: as in products.cuh and logit_tiles.cuh; CONSUMERS, WIDTH, MASKED and MAXIMUM.
#pragma once

#include "common/tile/reduce.cuh"
#include "pair/kernels/logit_tiles.cuh"
#include "pair/kernels/products.cuh"
#include "pair/kernels/turns.cuh"

namespace hone::pair_op {

/// The weights are relative to the largest logit so far, or if `lazy` to zero or an earlier one
/// that is not far from it. That saves the search for it, but the largest weight is then rounded
/// too.
enum class Maximum { running, lazy };
constexpr Maximum kMaximum = Maximum::MAXIMUM;

/// A lazy softmax does too little besides its exponentials to gain from turns.
using SoftmaxTurns = Turns<kUsesWgmma && kMaximum == Maximum::running ? CONSUMERS : 1>;

using Logits = Accumulator<kSide>;
using KeyWeights = RegisterTile<Half, kSide / kStepK>;

/// A thread's part of a BiasTile. All the rows of a group use it. As floats it is not unpacked
/// for each row, but mma leaves too few registers for that.
class HeldBias {
 public:
  __device__ __forceinline__ void load(const BiasTile& tile) {
#pragma unroll
    for (int unit = 0; unit < BiasTile::kUnits; ++unit) {
      const BiasTile::Unit given = tile.units[unit][thread_id() % kWarpgroupThreads];
      if constexpr (kUsesWgmma) {
        units_[unit] = Unit::of(given);
      } else {
        memcpy(&units_[unit], &given, sizeof given);
      }
    }
  }

  __device__ __forceinline__ float operator()(int octet, int i) const {
    return units_[(4 * octet + i) / BiasTile::kPerUnit]((4 * octet + i) % BiasTile::kPerUnit);
  }

 private:
  using Unit = Packed<Either<kUsesWgmma, float, BIAS>, BiasTile::kPerUnit>;

  Unit units_[BiasTile::kUnits];
};

class OnlineSoftmax {
 public:
  /// The weighted sum of the values so far.
  Accumulator<WIDTH> out = {};

  /// Turns the next tile's q k' into weights. It may rescale `out`, and spoils `products`.
  __device__ __forceinline__ void weigh(KeyWeights& weights, Logits& products, const HeldBias& bias,
                                        float scale, bool is_first, SoftmaxTurns& turns) {
    const auto logit = [&](int octet, int i) {
      return fmaf(products[octet][i], scale, bias(octet, i));
    };
    float sums[2];
    bool is_done = false;
    if (kMaximum == Maximum::lazy && is_moderate_) {
      exponentiate(weights, sums, {-kLog2E * top_[0], -kLog2E * top_[1]}, logit, turns);
      // After a first tile that is not faint, whatever underflows is negligible.
      const bool is_faint = is_first && fminf(sums[0], sums[1]) < kLeastLazySum;
      is_done = __all_sync(kAllLanes, sums[0] + sums[1] <= kLargestLazySum && !is_faint) != 0;
    }
    if (!is_done) {
      if (kMaximum == Maximum::lazy && is_first) {
        top_[0] = top_[1] = kLowest;
        is_moderate_ = false;
      }
      // Beside a moderate logit, a masked key's weight is zero whether or not it is replaced.
      const u32 masked = MASKED != 0 && !is_moderate_ ? masked_logits(products) : 0;
      assign(products, logit);
      if (MASKED != 0 && __any_sync(kAllLanes, masked != 0) != 0) {
        assign(products, [&](int octet, int i) {
          return (masked >> (4 * octet + i) & 1) != 0 ? kMaskedLogit : products[octet][i];
        });
      }
      raise_top(products);
      float2 offsets = {-kLog2E * top_[0], -kLog2E * top_[1]};
      if (!is_moderate_) {
        assign(products, [&](int octet, int i) { return products[octet][i] - top_[i / 2]; });
        offsets = {0, 0};
      }
      turns.take();
      exponentiate(
          weights, sums, offsets, [&](int octet, int i) { return products[octet][i]; }, turns);
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      totals_[half] += sums[half];
      // Which of a query's lanes has which part does not matter. Without a use for the sums here,
      // ptxas puts them off and holds all their terms.
      if constexpr (kMaximum == Maximum::running)
        totals_[half] = __shfl_xor_sync(kAllLanes, totals_[half], 1);
    }
  }

  /// What finishes `out` for one of the thread's two queries. With no finite logit it gives zeros.
  __device__ __forceinline__ float normaliser(int half) const {
    const float total = sum_over_lanes<4>(totals_[half]);
    return total == 0 ? 0 : fast_reciprocal(total);
  }

 private:
  static constexpr float kLog2E = 1.44269504F;
  static constexpr float kMaskedLogit = -1e9F;
  static constexpr float kLowest = -3.40282347e38F;
  /// Up to here, rounding the top's product with log2(e) does no harm.
  static constexpr float kModerate = 256;
  /// Of a thread's weights in a tile, which must stay well within the normal range of Half.
  static constexpr float kLargestLazySum = kSame<Half, f16> ? 0x1p13F : 0x1p20F;
  static constexpr float kLeastLazySum = kSame<Half, f16> ? 0x1p-2F : 0x1p-20F;
  static constexpr float kFirstTop = kMaximum == Maximum::lazy ? 0 : kLowest;

  /// A bit for each of the thread's logits.
  __device__ __forceinline__ static u32 masked_logits(const Logits& products) {
    u32 bits = 0;
#pragma unroll
    for (int i = 0; i < kSide / 2; ++i)
      bits |= products[i / 4][i % 4] < kMaskMark / 2 ? 1U << i : 0;
    return bits;
  }

  template <class Value>
  __device__ __forceinline__ static void assign(Logits& logits, Value value) {
#pragma unroll
    for (int i = 0; i < kSide / 2; ++i) logits[i / 4][i % 4] = value(i / 4, i % 4);
  }

  template <class Logit>
  __device__ __forceinline__ static void exponentiate(KeyWeights& weights, float (&sums)[2],
                                                      float2 offsets, Logit logit,
                                                      SoftmaxTurns& turns) {
#pragma unroll
    for (int word = 0; word < kSide / 4; ++word) {
      const int half = word % 2;
      const float offset = half == 0 ? offsets.x : offsets.y;
      const float first = fast_exp2(fmaf(logit(word / 2, 2 * half), kLog2E, offset));
      const float second = fast_exp2(fmaf(logit(word / 2, 2 * half + 1), kLog2E, offset));
      sums[half] = word < 2 ? first + second : sums[half] + (first + second);
      weights.fragments[0][word / 4].words[word % 4] = pack<Half>(first, second);
      // Halfway, since the next warp takes a while to wake.
      if (word + 1 == kSide / 8) turns.pass_after(sums[0] + sums[1]);
    }
  }

  __device__ __forceinline__ void raise_top(const Logits& logits) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float top = top_[half];
#pragma unroll
      for (const auto& octet : logits)
        top = fmaxf(top, fmaxf(octet[2 * half], octet[2 * half + 1]));
      top = max_over_lanes<4>(top);
      const float factor = fast_exp2((top_[half] - top) * kLog2E);
      top_[half] = top;
      totals_[half] *= factor;
#pragma unroll
      for (int i = 0; i < WIDTH / 4; ++i) out[i / 2][2 * half + i % 2] *= factor;
    }
    is_moderate_ = __all_sync(kAllLanes, fmaxf(fabsf(top_[0]), fabsf(top_[1])) < kModerate) != 0;
  }

  float top_[2] = {kFirstTop, kFirstTop};
  float totals_[2] = {};
  bool is_moderate_ = kMaximum == Maximum::lazy;  ///< Whether all the warp's tops are.
};

}  // namespace hone::pair_op
