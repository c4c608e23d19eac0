// What 16 tokens do to one head's state S, as the operands of TF32 products. A warp makes them, and
// needs no state for that, so several chunks are made at once.
//
// Let P[t] be the product of the decays w up to token t of the chunk, and take a token to a row in
//   A = neg_u P[t - 1],  R = r P[t],  B = u_a / P[t],  K = k / P[t]  and  V = v.
// Then, with lower() for the part below the diagonal, and lower+() for that with the diagonal,
//   U = (I - lower(A B'))^-1 (A S' + lower(A K') V)     is S neg_u for each token,
//   Y = R S' + lower+(R K') V + lower+(R B') U          are the outputs, and
//   (S + V' K + U' B) diag(P[15])                       is the next state.
// A decay is at least 0.54, so P stays above 2^-14. That is what limits a chunk to 16 tokens.
//
// Tokens and keys are numbered as the accumulators have them. Lane 4g + q has rows g and g + 8,
// which are tokens 2g and 2g + 1 in time, and of each half of a head it has channels 8q to 8q + 7.
#pragma once

#include "common/tile/shared_tile.cuh"
#include "rwkv7/kernels/functions.cuh"

namespace hone::rwkv7_op {

constexpr int kHalfHead = kHead / 2;

__device__ __forceinline__ constexpr int time_of(int token) { return token % 8 * 2 + token / 8; }

/// Where a product's k has the accumulator's column, once that accumulator is its left operand.
__device__ __forceinline__ constexpr int k_of(int column) {
  return column / 8 * 8 + column % 8 / 2 + column % 2 * 4;
}

/// The tensor cores cut a float's last 13 bits off. This adds what that takes on average, and so
/// rounds nearly as well as rounding does. Adding to the bits instead would turn NaN into zero.
constexpr float kBeforeCut = 1 + 0.72F * 0x1p-11F;

/// Each tile has a row for each of a product's n, and its k along the rows.
struct Chunk {
  /// A above R.
  SharedTile<float, 2 * kWkvChunk, kHead> reads;
  /// On the left, for V: lower(A K') above lower+(R K'). On the right: the inverse above lower+(R
  /// B').
  SharedTile<float, 2 * kWkvChunk> mixes;
  /// K' on the left, and B' on the right.
  SharedTile<float, kHead> writes;
};

/// P[15], by channel.
struct alignas(16) ChunkDecay {
  float of_channel[kHead];
};

/// What the recurrence takes for one channel of one token, apart from v.
struct KeyInputs {
  float r, d, k, neg_u, u_a;
};

/// The time of one of the lane's two tokens.
__device__ __forceinline__ int own_time(int row) { return time_of(8 * row + lane_id() / 4); }

/// The first of the lane's 8 channels in a half of the head.
__device__ __forceinline__ int own_octet(int half) { return half * kHalfHead + lane_id() % 4 * 8; }

/// Two neighbouring channels, of the lane's two tokens.
struct PairInputs {
  KeyInputs of[2][2];
};

/// inputs.pair(n) gives the nth PairInputs of the lane's 8 channels in the first half of the head,
/// and after inputs.next_half() in the second. It is called for each in turn. Tokens from
/// `remaining` on must be zeros, but for d.
template <class Inputs>
class ChunkMaker {
 public:
  __device__ __forceinline__ ChunkMaker(Inputs& inputs, int remaining)
      : inputs_(inputs), remaining_(remaining) {}

  /// It calls meanwhile() once it is done with the inputs, to start loads into their registers.
  template <class Meanwhile>
  __device__ __forceinline__ void make(Chunk& chunk, ChunkDecay& decay, Meanwhile meanwhile) const {
    // By the left factor, A or R, and then the right one, K or B.
    Accumulator<kWkvChunk> products[2][2] = {};
    // Unrolled, this would overflow the instruction cache.
#pragma unroll 1
    for (int half = 0; half < 2; ++half) {
      make_half(chunk, decay, half, products);
      inputs_.next_half();
    }
    meanwhile();
#pragma unroll
    for (int index = 0; index < 4; ++index)
      store_lower(chunk, products[index / 2][index % 2], index / 2, index % 2);
    invert(chunk);
  }

 private:
  /// Of one key, for the lane's two tokens: A and R, then K and B.
  struct Factors {
    float left[2][2];
    float right[2][2];
    float decay;  ///< P at the second token.
  };

  __device__ __forceinline__ void make_half(Chunk& chunk, ChunkDecay& decay, int half,
                                            Accumulator<kWkvChunk> (&products)[2][2]) const {
#pragma unroll
    for (int octet = 0; octet < kHalfHead / 8; ++octet) {
      const PairInputs in = inputs_.pair(octet);
      const Factors factors[] = {factors_of(in.of[0]), factors_of(in.of[1])};
      if (lane_id() >= 28) {
        Packed<float, 2>::of([&](int key) {
          return factors[key].decay;
        }).store(decay.of_channel + own_octet(half) + 2 * octet);
      }
#pragma unroll
      for (int index = 0; index < 8; ++index) {
        const int side = index / 4;
        const int row = index % 2;
        const Factors& own = factors[index / 2 % 2];
        const int token = side * kWkvChunk + 8 * row;
        const int key = 8 * octet + index / 2 % 2;
        element(chunk.reads, {token, k_of(key)}, own_place(half)) = own.left[side][row];
        element(chunk.writes, {key, token}, own_transposed_place(half)) = own.right[side][row];
      }
#pragma unroll
      for (int index = 0; index < 8; ++index) {
        const int left = index / 4;
        const int right = index / 2 % 2;
        const auto word = [&](int key, int row) {
          return __float_as_uint(factors[key].left[left][row]);
        };
        mma_tf32(products[left][right][index % 2], {word(0, 0), word(0, 1), word(1, 0), word(1, 1)},
                 factors[0].right[right][index % 2], factors[1].right[right][index % 2]);
      }
    }
  }

  __device__ __forceinline__ static int quad_lane() { return lane_id() % 4; }

  struct Place {
    int row = 0;
    int column = 0;
  };

  /// At the sum of two places that have no bit in common. With the first a constant, eight
  /// registers and the instructions' own offsets give all the addresses.
  template <int kRows, int kColumns>
  __device__ __forceinline__ static float& element(SharedTile<float, kRows, kColumns>& tile,
                                                   Place fixed, Place own = {}) {
    const auto offset = [](Place at) {
      return at.column / 32 * kRows * kSwizzleBytes + swizzled(at.row, at.column % 32 / 4) +
             at.column % 4 * 4;
    };
    constexpr int kUnitBits = kSwizzleBytes - kUnitBytes;
    return *reinterpret_cast<float*>(tile.bytes() + (offset(own) ^ (offset(fixed) & kUnitBits)) +
                                     (offset(fixed) & ~kUnitBits));
  }

  /// Of the lane's first element of an accumulator, as a right operand's row or as its column.
  __device__ __forceinline__ static Place own_place(int half = 0) {
    return {lane_id() / 4, half * kHalfHead + k_of(2 * quad_lane())};
  }
  __device__ __forceinline__ static Place own_transposed_place(int half) {
    return {half * kHalfHead + 2 * quad_lane(), k_of(lane_id() / 4)};
  }

  /// The decays are summed as logarithms, which keep their digits where w is nearly 1.
  __device__ __forceinline__ Factors factors_of(const KeyInputs (&in)[2]) const {
    constexpr float kLeastLog2 = -0.60653066F * 1.44269504F;
    const auto log_decay = [&](int row) {
      return (own_time(row) < remaining_ ? kLeastLog2 : 0) * sigmoid(in[row].d);
    };
    const float first = log_decay(0);
    const float second = log_decay(1);
    float through = first + second;
#pragma unroll
    for (int lanes = 4; lanes < 32; lanes *= 2) {
      const float earlier = __shfl_up_sync(kAllLanes, through, lanes);
      if (lane_id() >= lanes) through += earlier;
    }
    const float logs[] = {through - second - first, through - second, through};
    const float p[] = {fast_exp2(logs[0]), fast_exp2(logs[1]), fast_exp2(logs[2])};

    Factors factors;
    factors.decay = p[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const float inverse = kBeforeCut * fast_exp2(-logs[row + 1]);
      factors.left[0][row] = in[row].neg_u * (kBeforeCut * p[row]);
      factors.left[1][row] = in[row].r * (kBeforeCut * p[row + 1]);
      factors.right[0][row] = in[row].k * inverse;
      factors.right[1][row] = in[row].u_a * inverse;
    }
    return factors;
  }

  /// A token reads the state before its own step through A, and after it through R.
  __device__ __forceinline__ static void store_lower(Chunk& chunk,
                                                     const Accumulator<kWkvChunk>& product,
                                                     int left, int right) {
    const bool is_inverted = left == 0 && right == 1;
#pragma unroll
    for (int index = 0; index < 8; ++index) {
      const int row = index / 2 % 2;
      const int column = index / 4 * 8 + index % 2;
      const bool is_earlier = time_of(column) + 4 * quad_lane() < own_time(row) + left;
      const float value = product[index / 4][index % 4] * (is_inverted ? 1 : kBeforeCut);
      element(chunk.mixes, {left * kWkvChunk + 8 * row, right * kWkvChunk + k_of(column)},
              own_place()) = is_earlier ? value : 0;
    }
  }

  /// Replaces L = lower(A B') with (I - L)^-1, by forward substitution. A lane takes a column.
  __device__ __forceinline__ static void invert(Chunk& chunk) {
    const auto token_at = [](int time) { return time % 2 * 8 + time / 2; };
    const int column_time = lane_id() % kWkvChunk;
    float column[kWkvChunk];
    __syncwarp();
#pragma unroll
    for (int time = 0; time < kWkvChunk; ++time) {
      const auto unit = [&](int index) {
        return Packed<float, 4>::load(
            &element(chunk.mixes, {token_at(time), kWkvChunk + 4 * index}));
      };
      const Packed<float, 4> row[] = {unit(0), unit(1), unit(2), unit(3)};
      column[time] = time == column_time ? 1 : 0;
#pragma unroll
      for (int earlier = 0; earlier < time; ++earlier) {
        const int k = k_of(token_at(earlier));
        column[time] = fmaf(row[k / 4](k % 4), column[earlier], column[time]);
      }
    }
    __syncwarp();
    if (lane_id() >= kWkvChunk) return;
#pragma unroll
    for (int time = 0; time < kWkvChunk; ++time) {
      element(chunk.mixes, {token_at(time), kWkvChunk}, {0, k_of(token_at(column_time))}) =
          kBeforeCut * column[time];
    }
  }

  Inputs& inputs_;
  int remaining_;
};

}  // namespace hone::rwkv7_op
