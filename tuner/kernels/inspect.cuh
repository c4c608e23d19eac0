// The tuner's own kernels. They use nothing from templates/, so that it can judge those.

using Word = unsigned;
using Sum = unsigned long long;

__device__ Sum first_index() { return Sum{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ Sum grid_threads() { return Sum{gridDim.x} * blockDim.x; }

__device__ Sum mix(Sum bits) {
  bits *= 0x9E3779B97F4A7C15ULL;
  return (bits ^ (bits >> 29)) * 0xBF58476D1CE4E5B9ULL;
}

/// Adds to *sum a number that depends on every word and on its place.
extern "C" __global__ void checksum(Sum* sum, const Word* words, long long count) {
  Sum mine = 0;
#pragma unroll 4
  for (Sum i = first_index(); i < static_cast<Sum>(count); i += grid_threads()) {
    mine += mix(i << 32 | words[i]);
  }
  for (int distance = 16; distance > 0; distance /= 2) mine += __shfl_xor_sync(~0U, mine, distance);
  if (threadIdx.x % 32 == 0) atomicAdd(sum, mine);
}

/// Pairs of fp16 values below 2 in size. Tensor cores run faster on zeros than on real data.
extern "C" __global__ void fill_noise(Word* words, long long count) {
  for (Sum i = first_index(); i < static_cast<Sum>(count); i += grid_threads()) {
    words[i] = (static_cast<Word>(mix(i) >> 32) & 0x8FFF8FFFU) | 0x30003000U;
  }
}

/// One thread for each vector.
extern "C" __global__ void copy_vectors(uint4* to, const uint4* from) {
  to[first_index()] = from[first_index()];
}

/// One thread spins for some milliseconds of its own, and finds the share of the time for which
/// the GPU was taken away to run another process.
extern "C" __global__ void measure_absence(float* share) {
  constexpr long long kOwnCycles = 12'000'000;
  constexpr long long kPause = 100'000;
  // It may come back on another SM, whose clock says nothing of how long it was away.
  constexpr long long kLongestPause = 4'000'000;
  if (threadIdx.x != 0) return;
  long long away = 0;
  long long last = clock64();
  for (long long own = 0; own < kOwnCycles;) {
    const long long now = clock64();
    const long long step = now < last ? kLongestPause : min(now - last, kLongestPause);
    away += step > kPause ? step : 0;
    own += step > kPause ? kPause : step;
    last = now;
  }
  *share = static_cast<float>(away) / static_cast<float>(away + kOwnCycles);
}
