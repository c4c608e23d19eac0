// Kernels as users write them, with nothing of hone's.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

extern "C" __global__ void transpose(int* out, const int* in, int side) {
  __shared__ int tile[8][9];
  tile[threadIdx.y][threadIdx.x] =
      in[(blockIdx.y * 8 + threadIdx.y) * side + blockIdx.x * 8 + threadIdx.x];
  __syncthreads();
  out[(blockIdx.x * 8 + threadIdx.y) * side + blockIdx.y * 8 + threadIdx.x] =
      tile[threadIdx.x][threadIdx.y];
}

template <class T>
__device__ __noinline__ T block_sum(T value) {
  extern __shared__ __align__(16) unsigned char scratch[];
  T* partial = reinterpret_cast<T*>(scratch);
  for (int distance = warpSize / 2; distance > 0; distance /= 2)
    value += __shfl_down_sync(~0U, value, distance);
  if (threadIdx.x % warpSize == 0) partial[threadIdx.x / warpSize] = value;
  __syncthreads();
  T total = 0;
  for (unsigned warp = 0; warp < blockDim.x / warpSize; ++warp) total += partial[warp];
  return total;
}

/// out is the sum, the largest value and the count of odd ones.
extern "C" __global__ void summarise(int* out, const int* __restrict__ in) {
  const int value = __ldg(in + blockIdx.x * blockDim.x + threadIdx.x);
  const int sum = block_sum(value);
  const int odd = __syncthreads_count(value % 2);
  atomicMax(out + 1, value);
  if (threadIdx.x != 0) return;
  atomicAdd(out, sum);
  atomicAdd(out + 2, odd);
}

extern "C" __global__ void warp_operations(unsigned* out) {
  const unsigned lane = threadIdx.x;
  out += 11 * lane;
  out[0] = __shfl_sync(~0U, lane, 3, 8);
  out[1] = __shfl_up_sync(~0U, lane, 2, 16);
  out[2] = __shfl_down_sync(~0U, lane, 3, 4);
  out[3] = __shfl_xor_sync(~0U, lane, 5);
  out[4] = __ballot_sync(~0U, lane % 2 == 1 ? 1 : 0);
  out[5] = 2 * __any_sync(~0U, lane == 7 ? 1 : 0) + __all_sync(~0U, lane > 0 ? 1 : 0);
  out[6] = __match_any_sync(~0U, lane / 8);
  out[7] = lane < 16 ? __reduce_add_sync(0xFFFFU, lane) : __reduce_max_sync(0xFFFF0000U, lane);
  out[8] = __reduce_and_sync(~0U, 64 + lane);
  out[9] = __reduce_or_sync(~0U, 64 + lane);
  out[10] = __reduce_xor_sync(~0U, 1 + lane);
}

extern "C" __global__ void halves(float* values) {
  const float x = values[0];
  const __half2 pair = __floats2half2_rn(x, 2);
  values[0] = __half2float(__float2half(x));
  values[1] = __bfloat162float(__float2bfloat16(x));
  values[2] = __high2float(__hfma2(pair, pair, pair));
  values[3] = __half2float(hsqrt(__hmul(pair.y, pair.y)));
}

/// One warp spins until another has written.
extern "C" __global__ void hand_over(int* out) {
  __shared__ volatile int flag;
  if (threadIdx.x == 0) flag = 0;
  __syncthreads();
  if (threadIdx.x == 32) flag = 7;
  if (threadIdx.x != 0) return;
  for (int tries = 0; tries < 1 << 24 && flag == 0; ++tries) continue;
  *out = flag;
}

/// to[i] = factor from[i] + other[i].
extern "C" __global__ void combine(int* to, const int* from, const int* other, int factor) {
  to[threadIdx.x] = factor * from[threadIdx.x] + other[threadIdx.x];
}
