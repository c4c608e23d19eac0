// The softmax of each row, in place, after it is multiplied by `scale`. A block takes a row.

#include <cfloat>

#include "reduce.cuh"

template <int kThreads>
__global__ void softmax(float* rows, int length, float scale) {
  extern __shared__ float scratch[];
  float* const row = rows + 1LL * blockIdx.x * length;
  const int first = static_cast<int>(threadIdx.x);

  float largest = -FLT_MAX;
  for (int i = first; i < length; i += kThreads) largest = fmaxf(largest, scale * row[i]);
  largest = reduce<kThreads>(largest, scratch, [](float a, float b) { return fmaxf(a, b); });
  float sum = 0;
  for (int i = first; i < length; i += kThreads) sum += expf(scale * row[i] - largest);
  sum = reduce<kThreads>(sum, scratch, [](float a, float b) { return a + b; });
  for (int i = first; i < length; i += kThreads) row[i] = expf(scale * row[i] - largest) / sum;
}
