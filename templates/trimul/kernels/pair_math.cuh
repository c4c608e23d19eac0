// The layer norms and gates of the kernels that stream pairs, on values in an accumulator's layout.
//
// Constants: as in pair_stream.cuh.
#pragma once

#include "common/tile/row_norm.cuh"
#include "trimul/kernels/pair_stream.cuh"

namespace hone::trimul_op {

/// This lane's two neighbours in an octet of an array that has a float for each channel.
__device__ __forceinline__ float channel_value(const float* values, int octet, int i) {
  // As an integer, since the compiler would split a load of two floats.
  const u64 pair = reinterpret_cast<const u64*>(values)[4 * octet + lane_id() % 4];
  return __uint_as_float(static_cast<u32>(pair >> (i % 2 * 32)));
}

/// The layer norm of a thread's two rows, without its weight and bias.
struct PairNorm {
  float pivots[2];
  RowNorm norms[2];

  /// Of the row of value(octet, i) that `half` names. Padding becomes zeros, even with no epsilon.
  template <int kWidth, class Value>
  __device__ __forceinline__ void measure(int half, bool is_real, float epsilon, Value value) {
    pivots[half] = __shfl_sync(kAllLanes, value(0, 2 * half), lane_id() / 4 * 4);
    const auto for_each = [&](auto visit) {
#pragma unroll
      for (int i = 0; i < kWidth / 4; ++i) visit(value(i / 2, 2 * half + i % 2) - pivots[half]);
    };
    const RowNorm measured = RowNorm::of<1>(for_each, kWidth, epsilon);
    norms[half] = is_real ? measured : RowNorm{0, 0};
  }

  __device__ __forceinline__ float operator()(float value, int i, float offset = -0.0F) const {
    return RowNorm{norms[i / 2].scale, norms[i / 2].shift + offset}(value - pivots[i / 2]);
  }
};

/// Puts value(octet, i) into one of a thread's two rows.
template <class Half, int kSteps, class Value>
__device__ __forceinline__ void put_row(RegisterTile<Half, kSteps>& rows, int half, Value value) {
#pragma unroll
  for (int octet = 0; octet < 2 * kSteps; ++octet)
    rows.put(octet / 2, octet % 2 * 2 + half, {value(octet, 2 * half), value(octet, 2 * half + 1)});
}

/// Puts the normalised value(octet, i), plus `offset`, into `rows`. Each row has its own epsilon.
template <class Half, int kSteps, class Value>
__device__ __forceinline__ PairNorm normalise(RegisterTile<Half, kSteps>& rows,
                                              const bool (&is_real)[2], const float (&epsilons)[2],
                                              float offset, Value value) {
  PairNorm norm;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    norm.measure<kSteps * kStepK>(half, is_real[half], epsilons[half], value);
    put_row(rows, half, [&](int octet, int i) { return norm(value(octet, i), i, offset); });
  }
  return norm;
}

/// A thread's 16 values of a row in a panel, in 16-bit fixed point. Their unit follows their own
/// length, so they are several times finer than the fp16 that they become.
struct FixedPanelRow {
  /// From here to 2 more, the low half of a float is its whole fraction.
  static constexpr float kBase = 256;

  u32 words[kPanelOctets];
  float unit;

  template <class Value>
  __device__ __forceinline__ void set(float squares, Value value) {
    const float scale = 0.999F * fast_rsqrt(squares + 1e-37F);
    unit = fast_reciprocal(scale);
    const auto bits = [&](int i) { return __float_as_uint(fmaf(value(i), scale, kBase + 1)); };
#pragma unroll
    for (int octet = 0; octet < kPanelOctets; ++octet)
      words[octet] = __byte_perm(bits(2 * octet), bits(2 * octet + 1), 0x5410);
  }

  /// norm(value i).
  __device__ __forceinline__ float normalised(int i, RowNorm norm) const {
    const u32 bits =
        __byte_perm(words[i / 2], __float_as_uint(kBase), i % 2 == 0 ? 0x7610 : 0x7632);
    const float scale = unit * norm.scale;
    return fmaf(__uint_as_float(bits), scale, fmaf(-(kBase + 1), scale, norm.shift));
  }
};

/// For rows of fp32 that the registers cannot hold whole. Each panel is narrowed as it arrives.
template <class Half, int kSteps, int kSlots>
__device__ __forceinline__ PairNorm take_narrowed(RegisterTile<Half, kSteps>& rows,
                                                  Queue<Slot, kSlots>& slots, int warp,
                                                  const bool (&is_real)[2], float epsilon,
                                                  float offset) {
  constexpr int kCount = 2 * kPanelOctets;
  PairNorm norm;
  FixedPanelRow narrowed[2][kSteps / kPanelSteps];
  float sums[2] = {};
  float squares[2] = {};
#pragma unroll
  for (int panel = 0; panel < kSteps / kPanelSteps; ++panel) {
    const Panel<Activation> x = take_rows(slots, warp);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const auto value = [&](int i) { return x(i / 2, 2 * half + i % 2); };
      if (panel == 0) {
        // A single element might be an outlier, which would cost all the others their precision.
        float total = 0;
#pragma unroll
        for (int i = 0; i < kCount; ++i) total += value(i);
        norm.pivots[half] = sum_over_lanes<4>(total) / kPanel;
      }
      const auto deviation = [&](int i) { return value(i) - norm.pivots[half]; };
      float own = 0;
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        sums[half] += deviation(i);
        own = fmaf(deviation(i), deviation(i), own);
      }
      squares[half] += own;
      narrowed[half][panel].set(own, deviation);
    }
  }
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const RowNorm measured = RowNorm::of_sums(sums[half], squares[half], kSteps * kStepK, epsilon);
    norm.norms[half] = is_real[half] ? measured : RowNorm{0, 0};
    put_row(rows, half, [&](int octet, int i) {
      return narrowed[half][octet / kPanelOctets].normalised(
          octet % kPanelOctets * 2 + i % 2,
          {norm.norms[half].scale, norm.norms[half].shift + offset});
    });
  }
  return norm;
}

/// As normalise(), for the next rows in the slots.
template <class Half, int kSteps, int kSlots>
__device__ __forceinline__ PairNorm take_normalised(RegisterTile<Half, kSteps>& rows,
                                                    Queue<Slot, kSlots>& slots, int warp,
                                                    const bool (&is_real)[2], float epsilon,
                                                    float offset = -0.0F) {
  if constexpr (!kIsHalf<Activation> && kSteps * kStepK > 128) {
    return take_narrowed(rows, slots, warp, is_real, epsilon, offset);
  } else {
    Panel<Activation> x[kSteps / kPanelSteps];
#pragma unroll
    for (Panel<Activation>& panel : x) panel = take_rows(slots, warp);
    return normalise(rows, is_real, {epsilon, epsilon}, offset, [&](int octet, int i) {
      return x[octet / kPanelOctets](octet % kPanelOctets, i);
    });
  }
}

/// Of a sum that is already times -log2(e). It keeps its relative accuracy however nearly the gate
/// is shut.
__device__ __forceinline__ float sigmoid_of_scaled(float sum) {
  return fast_reciprocal(1 + fast_exp2(sum));
}

__device__ __forceinline__ float sigmoid(float sum) {
  return sigmoid_of_scaled(-1.44269504F * sum);
}

/// Starts an accumulator at the biases of its columns.
template <int kOctets>
__device__ __forceinline__ void start_at(float (&acc)[kOctets][4], const float* biases) {
#pragma unroll
  for (int i = 0; i < 4 * kOctets; ++i) acc[i / 4][i % 4] = channel_value(biases, i / 4, i % 4);
}

}  // namespace hone::trimul_op
