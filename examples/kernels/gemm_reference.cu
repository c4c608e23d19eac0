// What follows cuBLAS in the reference of gemm.json: c = relu(product + bias), an element to a
// thread.
#include <hone/tile/convert.cuh>

extern "C" __global__ void add_bias_and_relu(hone::bf16* c, const float* product,
                                             const hone::bf16* bias, int m, int n) {
  const hone::i64 i = hone::i64{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= hone::i64{m} * n) return;
  const float sum = product[i] + hone::to_float(bias[i % n]);
  c[i] = hone::from_float<hone::bf16>(sum < 0 ? 0 : sum);
}
