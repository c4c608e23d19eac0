// Kernels that the host device must catch.
#include "common/primitives.cuh"

extern "C" __global__ void writes_past_end(int* out) {
  if (blockIdx.x == 2 && threadIdx.x == 5) out[64] = 1;
}

extern "C" __global__ void reads_vector_before_start(float4* out) {
  if (blockIdx.x == 1 && threadIdx.x == 0) out[0] = out[-1];
}

extern "C" __global__ void overruns_shared(int* out) {
  extern __shared__ int words[];
  words[threadIdx.x + 1] = *out;
}

extern "C" __global__ void misaligned(float* out) {
  if (threadIdx.x == 3) *reinterpret_cast<float4*>(out + 1) = {1, 2, 3, 4};
}

extern "C" __global__ void deadlocks(int* /*out*/) {
  if (blockIdx.x != 3) return;
  if (threadIdx.x < 16) {
    __syncwarp();
  } else {
    __syncthreads();
  }
}

extern "C" __global__ void waits_for_nobody(int* /*out*/) {
  auto& barrier = *reinterpret_cast<hone::Mbarrier*>(hone::dynamic_shared());
  if (threadIdx.x == 0) barrier.init(65);
  __syncthreads();
  barrier.arrive();
  barrier.wait(0);
}

extern "C" __global__ void never_waits_for_its_copy(int* out) {
  if (threadIdx.x == 0) hone::copy_async(hone::dynamic_shared(), out);
}

extern "C" __global__ void reads_fresh_shared(float* out) {
  __shared__ float fixed[2];
  extern __shared__ float sized[];
  if (threadIdx.x != 0) return;
  out[2UL * blockIdx.x] = fixed[*out == 1 ? 0 : 1];
  out[2UL * blockIdx.x + 1] = sized[3];
  fixed[0] = fixed[1] = sized[3] = 1;
}

extern "C" __global__ void lacks_a_barrier(int* out) {
  __shared__ int words[64];
  words[threadIdx.x] = 1;
  out[threadIdx.x] = words[63 - threadIdx.x];
}

extern "C" __global__ void lacks_an_atomic(volatile int* out) {
  for (int i = 0; i < 100; ++i) *out = *out + 1;
}

extern "C" __global__ void records_block_order(int* out) {
  if (threadIdx.x == 0) out[1 + atomicAdd(out, 1)] = static_cast<int>(blockIdx.x);
}
