// Finds the layers' exponents, from bounds that hold for any tokens.
//
// A layer norm's output, before its weight and bias, has a length of at most sqrt(C). So the
// weights alone bound each mix, and each product of a mix and a matrix.
//
// Constants: TYPE.
#include "common/thread.cuh"
#include "common/tile/packed.cuh"

namespace hone::rwkv7_op {

using Eight = Packed<TYPE, 8>;

/// Raises an exponent until `bound`, divided by 2 to that power, is within `limit`.
__device__ __forceinline__ void make_room(int* exponent, float bound, float limit) {
  if (bound > limit)
    atomicMax(exponent, static_cast<int>(__float_as_uint(bound / limit) >> 23) - 126);
}

// Pointers are into the first layer, and each next one is `layer_size` elements further on.
#define HONE_LAYERS i64 layers, i64 layer_size, float limit

__device__ __forceinline__ int* in_layer(int* exponent, i64 layer, i64 layer_size) {
  return exponent + layer * layer_size * sizeof(TYPE) / sizeof(int);
}

/// |1 - mix| + |mix|: how much a token mix can enlarge a channel.
__device__ __forceinline__ float growth(float mix) { return fabsf(1 - mix) + fabsf(mix); }

/// For a mix itself, or with no `mix` for the norm. The norm's bias follows its weight.
extern "C" __global__ void rwkv7_room_for_mix(int* exponent, const TYPE* norm, const TYPE* mix,
                                              i64 channels, HONE_LAYERS) {
  for_each_index(layers * channels, [&](i64 index) {
    const i64 at = index / channels * layer_size + index % channels;
    const float normed = sqrtf(static_cast<float>(channels)) * fabsf(to_float(norm[at])) +
                         fabsf(to_float(norm[at + channels]));
    make_room(in_layer(exponent, index / channels, layer_size),
              normed * (mix == nullptr ? 1 : growth(to_float(mix[at]))), limit);
  });
}

/// For a mix times a matrix of [rows, channels]. With `k_a`, also for the key that is made of that.
extern "C" __global__ void rwkv7_room_for_product(int* exponent, const TYPE* norm, const TYPE* mix,
                                                  const TYPE* matrix, const TYPE* k_a, i64 rows,
                                                  i64 channels, HONE_LAYERS) {
  for_each_index(layers * rows, [&](i64 index) {
    const i64 start = index / rows * layer_size;
    const i64 row = index % rows;
    float squares = 0;
    float of_bias = 0;
    for (i64 at = start; at < start + channels; at += 8) {
      const Eight weights = Eight::load(matrix + at + row * channels);
      const Eight mixes = Eight::load(mix + at);
      const Eight gains = Eight::load(norm + at);
      const Eight biases = Eight::load(norm + at + channels);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float weight = weights(i) * growth(mixes(i));
        squares += (weight * gains(i)) * (weight * gains(i));
        of_bias += fabsf(weight * biases(i));
      }
    }
    // Two tokens' norms go into a mix.
    const float bound = sqrtf(2 * static_cast<float>(channels)) * sqrtf(squares) + of_bias;
    const float gain = k_a == nullptr ? 1 : fmaxf(1, fabsf(1 - to_float(k_a[start + row])));
    make_room(in_layer(exponent, index / rows, layer_size), bound * gain, limit);
  });
}

/// For sigmoids times a matrix of [channels, rank].
extern "C" __global__ void rwkv7_room_for_gate(int* exponent, const TYPE* matrix, i64 channels,
                                               i64 rank, HONE_LAYERS) {
  for_each_index(layers * channels, [&](i64 index) {
    const TYPE* row = matrix + index / channels * layer_size + index % channels * rank;
    float bound = 0;
    for (i64 i = 0; i < rank; ++i) bound += fabsf(to_float(row[i]));
    make_room(in_layer(exponent, index / channels, layer_size), bound, limit);
  });
}

/// Gives every layer the largest of one exponent.
extern "C" __global__ void rwkv7_share_exponent(int* exponent, i64 layers, i64 layer_size) {
  for_each_index(1, [&](i64) {
    int largest = 0;
    for (i64 n = 0; n < layers; ++n) largest = max(largest, *in_layer(exponent, n, layer_size));
    for (i64 n = 0; n < layers; ++n) *in_layer(exponent, n, layer_size) = largest;
  });
}

#undef HONE_LAYERS

}  // namespace hone::rwkv7_op
