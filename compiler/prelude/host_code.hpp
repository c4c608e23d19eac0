// Declares the CUDA runtime, so that the host code in a kernel's file parses. None of it is linked.
#pragma once

// The toolkit's version of this would redefine __shared__ and its kin.
#define __HOST_DEFINES_H__
#define __device_builtin__
#define __cudart_builtin__
#define __builtin_align__(bytes) __align__(bytes)
#define CUDARTAPI
#define CUDARTAPI_CDECL
// Programs test for it, to see whether they have the runtime.
#define __CUDA_RUNTIME_H__

// Its structs have members with these names.
#pragma push_macro("gridDim")
#pragma push_macro("blockDim")
#undef gridDim
#undef blockDim
#include <cuda_runtime_api.h>
#pragma pop_macro("blockDim")
#pragma pop_macro("gridDim")

#include <cstring>

// Those of the runtime's templates that programs use most.
template <class T>
cudaError_t cudaMalloc(T** pointer, size_t bytes);
template <class T>
cudaError_t cudaMallocHost(T** pointer, size_t bytes, unsigned flags = 0);
template <class T>
cudaError_t cudaMallocManaged(T** pointer, size_t bytes, unsigned flags = 1);
template <class T>
cudaError_t cudaFuncSetAttribute(T* kernel, cudaFuncAttribute attribute, int value);
template <class T>
cudaError_t cudaMemcpyToSymbol(const T& symbol, const void* source, size_t bytes, size_t offset = 0,
                               cudaMemcpyKind kind = cudaMemcpyHostToDevice);
