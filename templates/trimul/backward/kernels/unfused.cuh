// The pointwise steps of TriMul's backward pass as it is written on paper; unfused.cpp puts GEMMs
// between them. They share nothing with the fused kernels, which they also serve to check.
//
// Constants: REAL, the type of all arithmetic; TYPE, of x and dy; MASK, WEIGHT and NORM, of the
// mask and the layers; OUT, of the gradient that a kernel writes. Arrays of REAL are [channel,
// pair], and a thread takes one pair. Weights and biases that are null count as ones and zeros.
#include "common/tile/convert.cuh"
#include "common/tile/reduce.cuh"

namespace hone::trimul_op {

using Real = REAL;

/// Elements that move between rows and planes together.
template <class T>
struct alignas(16) Octet {
  T values[8];
};

template <class T>
__device__ __forceinline__ Real element_or(const T* array, i64 index, Real absent) {
  return array == nullptr ? absent : converted<Real>(array[index]);
}

__device__ __forceinline__ Real sigmoid(Real value) { return 1 / (1 + exp(-value)); }

/// Calls visit(pair, first channel) for each 8 channels of each pair.
template <class Visit>
__device__ __forceinline__ void for_each_octet(i64 pairs, int width, Visit visit) {
  for_each_index(pairs, [&](i64 pair) {
    for (int first = 0; first < width; first += 8) visit(pair, first);
  });
}

extern "C" __global__ void to_planes(Real* planes, const TYPE* rows, i64 pairs, int width) {
  for_each_octet(pairs, width, [&](i64 pair, int first) {
    const auto octet = *reinterpret_cast<const Octet<TYPE>*>(rows + pair * width + first);
#pragma unroll
    for (int i = 0; i < 8; ++i) planes[(first + i) * pairs + pair] = to_float(octet.values[i]);
  });
}

/// With `is_residual` it adds dy.
extern "C" __global__ void to_rows(OUT* rows, const Real* planes, const TYPE* dy, int is_residual,
                                   i64 pairs, int width) {
  for_each_octet(pairs, width, [&](i64 pair, int first) {
    const i64 start = pair * width + first;
    const auto added =
        is_residual != 0 ? *reinterpret_cast<const Octet<TYPE>*>(dy + start) : Octet<TYPE>{};
    Octet<OUT> octet;
#pragma unroll
    for (int i = 0; i < 8; ++i)
      octet.values[i] =
          converted<OUT>(planes[(first + i) * pairs + pair] + to_float(added.values[i]));
    *reinterpret_cast<Octet<OUT>*>(rows + start) = octet;
  });
}

/// From the padded planes that the forward pass saved, with their units as [samples, width].
extern "C" __global__ void from_saved(Real* planes, const bf16* saved, const float* units, int n,
                                      int pitch, i64 pairs, int width) {
  for_each_index(pairs, [&](i64 pair) {
    const i64 sample = pair / n / n;
    const i64 padded_pairs = pairs / n / n * pitch * pitch;
    const bf16* first = saved + (sample * pitch + pair / n % n) * pitch + pair % n;
#pragma unroll 8
    for (int c = 0; c < width; ++c)
      planes[c * pairs + pair] =
          Real{to_float(first[c * padded_pairs])} * units[sample * width + c];
  });
}

/// out = LayerNorm(values). It leaves `values` normalised, and the factor that did so in `scales`.
extern "C" __global__ void layer_norm(Real* __restrict__ out, Real* __restrict__ values,
                                      Real* scales, const NORM* weight, const NORM* bias,
                                      float epsilon, i64 pairs, int width) {
  for_each_index(pairs, [&](i64 pair) {
    // Measured from one of its own elements, a row keeps its bits however far it is from zero.
    const Real pivot = values[pair];
    const auto at = [&](int c) { return values[c * pairs + pair] - pivot; };
    Real sum = 0;
#pragma unroll 8
    for (int c = 0; c < width; ++c) sum += at(c);
    const Real mean = sum / static_cast<Real>(width);
    Real squares = 0;
#pragma unroll 8
    for (int c = 0; c < width; ++c) squares += (at(c) - mean) * (at(c) - mean);
    const Real scale = 1 / sqrt(squares / static_cast<Real>(width) + epsilon);
    scales[pair] = scale;
    for (int first = 0; first < width; first += 8) {
      Real normed[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) normed[i] = (at(first + i) - mean) * scale;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int c = first + i;
        values[c * pairs + pair] = normed[i];
        out[c * pairs + pair] = normed[i] * element_or(weight, c, 1) + element_or(bias, c, 0);
      }
    }
  });
}

/// Turns the gradient of what norm() put out into that of what it was given.
extern "C" __global__ void layer_norm_gradient(Real* __restrict__ gradient,
                                               const Real* __restrict__ normed, const Real* scales,
                                               const NORM* weight, i64 pairs, int width) {
  for_each_index(pairs, [&](i64 pair) {
    const auto at = [&](int c) { return gradient[c * pairs + pair] * element_or(weight, c, 1); };
    Real sum = 0;
    Real overlap = 0;
#pragma unroll 8
    for (int c = 0; c < width; ++c) {
      sum += at(c);
      overlap += at(c) * normed[c * pairs + pair];
    }
    const Real share = 1 / static_cast<Real>(width);
    for (int first = 0; first < width; first += 8) {
      Real across[8];
#pragma unroll
      for (int i = 0; i < 8; ++i)
        across[i] = at(first + i) - share * (sum + normed[(first + i) * pairs + pair] * overlap);
#pragma unroll
      for (int i = 0; i < 8; ++i) gradient[(first + i) * pairs + pair] = across[i] * scales[pair];
    }
  });
}

// In the next two, blockIdx.y is the channel.

/// out = (values + their bias) sigmoid(gates + their bias) mask. `given` has bit 0 set if the
/// values have a bias, and bit 1 if there is a mask to apply.
extern "C" __global__ void gate(Real* out, const Real* values, const WEIGHT* bias,
                                const Real* gates, const WEIGHT* gate_bias, const MASK* mask,
                                int given, i64 pairs) {
  const Real shift = (given & 1) != 0 ? element_or(bias, blockIdx.y, 0) : 0;
  const Real gate_shift = element_or(gate_bias, blockIdx.y, 0);
  for_each_index(pairs, [&](i64 pair) {
    const i64 at = blockIdx.y * pairs + pair;
    const Real kept = (given & 2) != 0 ? element_or(mask, pair, 1) : 1;
    out[at] = (values[at] + shift) * sigmoid(gates[at] + gate_shift) * kept;
  });
}

/// Turns what gate() was given into its gradients, from that of what it put out.
extern "C" __global__ void gate_gradient(const Real* upstream, Real* values, const WEIGHT* bias,
                                         Real* gates, const WEIGHT* gate_bias, const MASK* mask,
                                         int given, i64 pairs) {
  const Real shift = (given & 1) != 0 ? element_or(bias, blockIdx.y, 0) : 0;
  const Real gate_shift = element_or(gate_bias, blockIdx.y, 0);
  for_each_index(pairs, [&](i64 pair) {
    const i64 at = blockIdx.y * pairs + pair;
    const Real kept = (given & 2) != 0 ? element_or(mask, pair, 1) : 1;
    const Real sum = gates[at] + gate_shift;
    const Real gated = upstream[at] * kept * sigmoid(sum);
    gates[at] = gated * (values[at] + shift) * sigmoid(-sum);
    values[at] = gated;
  });
}

/// A block sums one channel over the pairs, always in the same order. With `has_factors`, each term
/// is times its factor.
extern "C" __global__ void sum_over_pairs(OUT* sums, const Real* values, const Real* factors,
                                          int has_factors, i64 pairs) {
  __shared__ double of_warps[32];
  if (sums == nullptr) return;
  const i64 start = blockIdx.x * pairs;
  double sum = 0;
#pragma unroll 8
  for (i64 at = start + thread_id(); at < start + pairs; at += blockDim.x)
    sum += values[at] * (has_factors != 0 ? factors[at] : 1);
  sum = sum_over_lanes(sum);
  if (lane_id() == 0) of_warps[thread_id() / 32] = sum;
  __syncthreads();
  sum = sum_over_lanes(lane_id() < static_cast<int>(blockDim.x / 32) ? of_warps[lane_id()] : 0);
  if (thread_id() == 0) sums[blockIdx.x] = converted<OUT>(sum);
}

}  // namespace hone::trimul_op
