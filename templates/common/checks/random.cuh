// Random numbers that depend only on a seed and an index.
#pragma once

#include "common/types.cuh"

namespace hone {

/// As in hone/op/steps.hpp.
enum class Distribution { normal, cauchy, bernoulli, sparse, uniform };

// The finaliser of SplitMix64.
__device__ __forceinline__ u64 scramble(u64 bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL;
  return bits ^ (bits >> 31);
}

__device__ __forceinline__ u64 random_bits(i64 seed, i64 index) {
  return scramble(scramble(seed + 1) + index * 0x9E3779B97F4A7C15ULL);
}

/// Strictly between 0 and 1.
__device__ __forceinline__ float uniform(u32 bits) {
  return (static_cast<float>(bits >> 9) + 0.5F) * 0x1p-23F;
}

__device__ __forceinline__ float draw(Distribution distribution, float chance, u64 bits) {
  constexpr float kPi = 3.14159265F;
  const float u = uniform(static_cast<u32>(bits));
  const float v = uniform(static_cast<u32>(bits >> 32));
  const bool is_kept =
      distribution == Distribution::sparse && uniform(static_cast<u32>(scramble(bits))) < chance;
  if (distribution == Distribution::normal || is_kept)
    return sqrtf(-2 * logf(u)) * cosf(2 * kPi * v);
  if (distribution == Distribution::uniform) return u;
  if (distribution == Distribution::cauchy) return tanf(kPi * (u - 0.5F));
  return distribution == Distribution::bernoulli && u < chance ? 1 : 0;
}

}  // namespace hone
