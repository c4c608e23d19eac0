// Finds the matrices that have a row far smaller than their largest element. Only those need their
// updates refined: see weights.cuh.
//
// Constants: REAL.
#include "qr/kernels/blocked/real.cuh"

namespace hone::qr_op {

/// Without refinement, a row that is smaller by so many bits can lose as many.
constexpr int kHarmlessBits = 5;

/// `sizes` is from qr_column_sizes, and `found` starts as zeros. `blocks` share each matrix. A
/// thread takes a row, and stops at the first elements that show it to be large. It gives up after
/// a panel's width, so a sparse row may count as small.
extern "C" __global__ void __launch_bounds__(kBlockedThreads)
    qr_find_small_rows(int* found, const u32* sizes, const Real* a, i64 row_stride,
                       i64 column_stride, i64 stride, int m, int n, int blocks) {
  constexpr int kInFlight = 8;
  __shared__ u32 of_warps[kBlockedWarps];
  const i64 matrix = blockIdx.x / blocks;
  u32 size = 0;
  for (i64 column = thread_id(); column < n; column += kBlockedThreads)
    size = max(size, sizes[matrix * n + column]);
  size = __reduce_max_sync(kAllLanes, size);
  if (lane_id() == 0) of_warps[thread_id() / 32] = size;
  __syncthreads();
  size = __reduce_max_sync(kAllLanes, of_warps[lane_id() % kBlockedWarps]);
  const Real least = ldexp(Real{1}, static_cast<int>(size) - kSizeBias - kHarmlessBits);

  const Matrix<const Real> own{a + matrix * stride, row_stride, column_stride};
  const int columns = min(n, kPanelWidth);
  bool has_small = false;
  for (i64 row = i64{blockIdx.x % blocks} * kBlockedThreads + thread_id(); row < m && !has_small;
       row += i64{blocks} * kBlockedThreads) {
    has_small = true;
#pragma unroll 1
    for (int first = 0; first < columns && has_small; first += kInFlight) {
      Real largest = 0;
#pragma unroll
      for (int i = 0; i < kInFlight; ++i)
        largest = fmax(largest, fabs(own(row, min(first + i, columns - 1))));
      has_small = largest <= least;
    }
  }
  if (__syncthreads_or(has_small ? 1 : 0) != 0 && thread_id() == 0) atomicOr(found + matrix, 1);
}

}  // namespace hone::qr_op
