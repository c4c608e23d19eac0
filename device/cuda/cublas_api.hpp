// The part of cuBLASLt that hone calls, loaded on first use. It is declared here so that building
// hone does not need a 400 MB download; a test holds it against the real header.
#pragma once

#include <cuda.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>

namespace hone::cuda::lt {

using Handle = void*;
using Status = int;

constexpr Status kSuccess = 0;
constexpr Status kAllocationFailed = 3;

constexpr int kFloat32 = 0, kFloat64 = 1, kFloat16 = 2, kBfloat16 = 14;
constexpr int kCompute32 = 68, kCompute64 = 70, kComputeTf32 = 77;
constexpr int kTransposeA = 3, kTransposeB = 4;
constexpr int kBatchCount = 5, kBatchStride = 6;
constexpr int kMaxWorkspaceBytes = 1;
constexpr int kAllowedReductions = 3, kReduceInComputeType = 2;
constexpr int kAlignmentOfA = 5, kAlignmentOfB = 6, kAlignmentOfC = 7, kAlignmentOfD = 8;

struct Suggestion {
  std::array<std::uint64_t, 8> algorithm;
  std::size_t workspace_bytes;
  Status state;
  float waves;
  std::array<int, 4> reserved;
};

struct Api {
  using Destroy = Status (*)(Handle);
  using SetAttribute = Status (*)(Handle, int attribute, const void* value, std::size_t bytes);

  Status (*create)(Handle*);
  const char* (*status_string)(Status);
  Status (*operation_create)(Handle*, int compute_type, int scale_type);
  Destroy operation_destroy;
  SetAttribute operation_set;
  Status (*layout_create)(Handle*, int type, std::uint64_t rows, std::uint64_t columns,
                          std::int64_t leading);
  Destroy layout_destroy;
  SetAttribute layout_set;
  Status (*preference_create)(Handle*);
  Destroy preference_destroy;
  SetAttribute preference_set;
  Status (*suggest)(Handle, Handle operation, Handle a, Handle b, Handle c, Handle d,
                    Handle preference, int wanted, Suggestion* found, int* count);
  Status (*matmul)(Handle, Handle operation, const void* alpha, const void* a, Handle a_layout,
                   const void* b, Handle b_layout, const void* beta, const void* c, Handle c_layout,
                   void* d, Handle d_layout, const void* algorithm, void* workspace,
                   std::size_t workspace_bytes, CUstream stream);

  std::string version;  ///< Such as "cuBLAS 13.1.0".
  std::filesystem::path path;
};

/// Throws, with the remedy, if cuBLAS is not installed.
const Api& api();

/// The process's one handle for a GPU, whose context must be current. It is never destroyed: at
/// exit cuBLAS is torn down before any static object that was made before it was loaded.
Handle handle_for(int gpu);

void check(Status status);

}  // namespace hone::cuda::lt
