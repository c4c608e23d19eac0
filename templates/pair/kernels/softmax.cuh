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
/// Of the first kKeys keys of a tile.
template <int kKeys>
using KeyWeights = RegisterTile<Half, pieces(kKeys, kStepK), PARTS>;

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
  template <int kKeys, class IsMasked>
  __device__ __forceinline__ void weigh(KeyWeights<kKeys>& weights, Logits& products,
                                        const HeldBias& bias, IsMasked is_masked, float scale,
                                        bool is_first, SoftmaxTurns& turns) {
    const auto logit = [&](int octet, int i) {
      return fmaf(products[octet][i], scale, bias(octet, i));
    };
    float sums[2];
    bool is_done = false;
    if (kMaximum == Maximum::lazy && is_moderate_) {
      exponentiate<kKeys>(weights, sums, {-kLog2E * top_[0], -kLog2E * top_[1]}, logit, turns);
      // After a first tile that is not faint, whatever underflows is negligible.
      const bool is_faint = is_first && fminf(sums[0], sums[1]) < kLeastLazySum;
      is_done = __all_sync(kAllLanes, sums[0] + sums[1] <= kLargestLazySum && !is_faint) != 0;
    }
    if (!is_done) {
      if (kMaximum == Maximum::lazy && is_first) top_[0] = top_[1] = kLowest;
      assign<kKeys>(products, logit);
      float tops[2];
      find_tops<kKeys>(tops, products);
      is_moderate_ = __all_sync(kAllLanes, fmaxf(fabsf(tops[0]), fabsf(tops[1])) < kModerate) != 0;
      float2 offsets = {-kLog2E * tops[0], -kLog2E * tops[1]};
      if (!is_moderate_) {
        // Beside a moderate logit, a masked key's weight is zero whether or not it is replaced.
        if constexpr (MASKED != 0) {
          assign<kKeys>(products, [&](int octet, int i) {
            const int key = 8 * octet + lane_id() % 4 * 2 + i % 2;
            return is_masked(key) ? kMaskedLogit : products[octet][i];
          });
          find_tops<kKeys>(tops, products);
        }
        assign<kKeys>(products, [&](int octet, int i) { return products[octet][i] - tops[i / 2]; });
        offsets = {0, 0};
      }
      move_to(tops);
      turns.take();
      exponentiate<kKeys>(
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
    // This costs nothing. If only some of them lived on, ptxas would serialise the next products.
    if constexpr (kKeys < kSide) assign<kSide>(products, [](int, int) { return 0.0F; });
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

  template <int kKeys, class Value>
  __device__ __forceinline__ static void assign(Logits& logits, Value value) {
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) logits[i / 4][i % 4] = value(i / 4, i % 4);
  }

  template <int kKeys, class Logit>
  __device__ __forceinline__ static void exponentiate(KeyWeights<kKeys>& weights, float (&sums)[2],
                                                      float2 offsets, Logit logit,
                                                      SoftmaxTurns& turns) {
    // The next warp takes about 8 words' time to wake.
    constexpr int kPassing = kKeys / 4 > 10 ? kKeys / 4 - 8 : 2;
#pragma unroll
    for (int word = 0; word < kKeys / 4; ++word) {
      const int half = word % 2;
      const float offset = half == 0 ? offsets.x : offsets.y;
      const float first = fast_exp2(fmaf(logit(word / 2, 2 * half), kLog2E, offset));
      const float second = fast_exp2(fmaf(logit(word / 2, 2 * half + 1), kLog2E, offset));
      sums[half] = word < 2 ? first + second : sums[half] + (first + second);
      weights.put(word / 4, word % 4, {first, second});
      if (word + 1 == kPassing) turns.pass_after(sums[0] + sums[1]);
    }
#pragma unroll
    for (int word = kKeys / 4; word % 4 != 0; ++word) weights.put(word / 4, word % 4, {0, 0});
  }

  template <int kKeys>
  __device__ __forceinline__ void find_tops(float (&tops)[2], const Logits& logits) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float top = top_[half];
#pragma unroll
      for (int octet = 0; octet < kKeys / 8; ++octet)
        top = fmaxf(top, fmaxf(logits[octet][2 * half], logits[octet][2 * half + 1]));
      tops[half] = top;
    }
#pragma unroll
    for (int i = 0; i < 4; ++i)
      tops[i % 2] = fmaxf(tops[i % 2], __shfl_xor_sync(kAllLanes, tops[i % 2], 2 - i / 2));
  }

  __device__ __forceinline__ void move_to(const float (&tops)[2]) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float factor = fast_exp2((top_[half] - tops[half]) * kLog2E);
      top_[half] = tops[half];
      totals_[half] *= factor;
#pragma unroll
      for (int i = 0; i < WIDTH / 4; ++i) out[i / 2][2 * half + i % 2] *= factor;
    }
  }

  float top_[2] = {kFirstTop, kFirstTop};
  float totals_[2] = {};
  bool is_moderate_ = kMaximum == Maximum::lazy;  ///< Whether all the warp's tops are.
};

}  // namespace hone::pair_op
