// One step of a panel that is too tall for registers. `parts` blocks share each matrix's
// rows, and the launches are what synchronises them.
//
// Launch j applies reflector j - 1 and sums column j's products with the others. It leaves, for
// each matrix, one row of sums for each part and then the pivot row. The sums are fp64, in which no
// float's square underflows. A thread has one column of every few rows.
#include "qr/kernels/matrix.cuh"

namespace hone::qr_op {

constexpr int kRowsInFlight = 8;
constexpr int kBlockRows = kSweepThreads / kSweepWidth;

/// Every thread gets the block's sum for its column, added in a fixed order.
__device__ __forceinline__ double sum_over_column(double value) {
  __shared__ double partial[kSweepThreads];
  __syncthreads();
  partial[thread_id()] = value;
  __syncthreads();
  double sum = 0;
  for (int at = thread_id() % kSweepWidth; at < kSweepThreads; at += kSweepWidth)
    sum += partial[at];
  return sum;
}

extern "C" __global__ void __launch_bounds__(kSweepThreads)
    qr_tall_step(float* data, i64 row_stride, i64 column_stride, i64 matrix_stride, float* tau,
                 i64 tau_stride, double* next_sums, const double* last_sums, int rows, int columns,
                 int parts, int j) {
  const i64 matrix = blockIdx.x / parts;
  const int part = static_cast<int>(blockIdx.x % parts);
  const int column = thread_id() % kSweepWidth;
  const Matrix<float> panel{data + matrix * matrix_stride, row_stride, column_stride};
  const i64 sums_start = matrix * (parts + 1) * kSweepWidth;
  const int last = max(j - 1, 0);

  Reflector<double> reflector{};
  double update = 0;
  if (j > 0) {
    double dot = 0;
    for (int at = thread_id(); at < parts * kSweepWidth; at += kSweepThreads)
      dot += last_sums[sums_start + at];
    dot = sum_over_column(dot);
    const double pivot = last_sums[sums_start + parts * kSweepWidth + column];
    reflector = Reflector<double>::of(__shfl_sync(kAllLanes, pivot, last),
                                      __shfl_sync(kAllLanes, dot, last));
    if (column > last) update = reflector.tau * (pivot + reflector.scale * dot);
    if (part == 0 && thread_id() == 0)
      tau[matrix * tau_stride + last] = static_cast<float>(reflector.tau);
  }

  double dot = 0;
  constexpr int kPassRows = kBlockRows * kRowsInFlight;
  for (i64 first = last + part * kPassRows; first < rows; first += i64{parts} * kPassRows) {
    const auto row_at = [&](int i) { return first + i * kBlockRows + thread_id() / kSweepWidth; };
    const auto is_inside = [&](int i) {
      return row_at(i) < rows && column >= last && column < columns;
    };
    float elements[kRowsInFlight];
#pragma unroll
    for (int i = 0; i < kRowsInFlight; ++i)
      elements[i] = is_inside(i) ? panel(row_at(i), column) : 0;
#pragma unroll
    for (int i = 0; i < kRowsInFlight; ++i) {
      float element = elements[i];
      if (j > 0) {
        const bool is_pivot = row_at(i) == last;
        const double below = reflector.scale * __shfl_sync(kAllLanes, element, last, kSweepWidth);
        const double finished = is_pivot ? reflector.beta : below;
        element = static_cast<float>(column == last ? finished
                                                    : element - (is_pivot ? 1 : below) * update);
        if (is_inside(i)) panel(row_at(i), column) = element;
      }
      const double x = __shfl_sync(kAllLanes, element, j, kSweepWidth);
      if (row_at(i) > j) dot += x * element;
      if (row_at(i) == j) next_sums[sums_start + parts * kSweepWidth + column] = element;
    }
  }
  dot = sum_over_column(dot);
  if (thread_id() < kSweepWidth) next_sums[sums_start + part * kSweepWidth + column] = dot;
}

}  // namespace hone::qr_op
