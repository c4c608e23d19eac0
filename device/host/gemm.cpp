#include "device/host/gemm.hpp"

#include <vector>

#include "core/fail.hpp"
#include "core/half_floats.hpp"

namespace hone::host {
namespace {

/// One matrix of a batch, read and written as Real.
template <class Real>
class MatrixView {
 public:
  MatrixView(const Matrices& matrices, const Invocation& invocation, i64 index)
      : matrices_(matrices),
        start_(static_cast<char*>(invocation.pointer(matrices.data)) +
               index * matrices.batch_stride * size_of(matrices.type)) {}

  Real get(i64 row, i64 column) const {
    switch (matrices_.type) {
      case DType::f16: return widen_f16(at<std::uint16_t>(row, column));
      case DType::bf16: return widen_bf16(at<std::uint16_t>(row, column));
      case DType::f32: return at<float>(row, column);
      case DType::f64: return static_cast<Real>(at<double>(row, column));
      default: fail(ErrorKind::launch, "a GEMM cannot be of {}", to_string(matrices_.type));
    }
  }

  void set(i64 row, i64 column, Real value) const {
    const auto single = static_cast<float>(value);
    switch (matrices_.type) {
      case DType::f16: at<std::uint16_t>(row, column) = narrow_f16(single); break;
      case DType::bf16: at<std::uint16_t>(row, column) = narrow_bf16(single); break;
      case DType::f32: at<float>(row, column) = single; break;
      case DType::f64: at<double>(row, column) = value; break;
      default: fail(ErrorKind::launch, "a GEMM cannot be of {}", to_string(matrices_.type));
    }
  }

 private:
  template <class T>
  T& at(i64 row, i64 column) const {
    if (matrices_.transposed) std::swap(row, column);
    return reinterpret_cast<T*>(start_)[row * matrices_.row_stride + column];
  }

  const Matrices& matrices_;
  char* start_;
};

template <class Real>
void multiply(const Gemm& gemm, const Invocation& invocation, i64 index) {
  const MatrixView<Real> a(gemm.a, invocation, index);
  const MatrixView<Real> b(gemm.b, invocation, index);
  const MatrixView<Real> c(gemm.c, invocation, index);
  std::vector<Real> right(gemm.k * gemm.n);
  for (i64 at = 0; at < std::ssize(right); ++at) right[at] = b.get(at / gemm.n, at % gemm.n);

  std::vector<Real> sums;
  for (i64 row = 0; row < gemm.m; ++row) {
    sums.assign(gemm.n, 0);
    for (i64 k = 0; k < gemm.k; ++k) {
      const Real left = a.get(row, k);
      for (i64 column = 0; column < gemm.n; ++column)
        sums[column] += left * right[k * gemm.n + column];
    }
    for (i64 column = 0; column < gemm.n; ++column) {
      // With a beta of zero, c may hold anything, NaN too.
      const Real old = gemm.beta == 0 ? 0 : static_cast<Real>(gemm.beta) * c.get(row, column);
      c.set(row, column, static_cast<Real>(gemm.alpha) * sums[column] + old);
    }
  }
}

}  // namespace

i64 span_bytes(const Matrices& matrices, i64 rows, i64 columns, i64 batch) {
  if (rows * columns * batch == 0) return 0;
  if (matrices.transposed) std::swap(rows, columns);
  return ((batch - 1) * matrices.batch_stride + (rows - 1) * matrices.row_stride + columns) *
         size_of(matrices.type);
}

void run_gemm(const Gemm& gemm, const Invocation& invocation) {
  for (i64 index = 0; index < gemm.batch; ++index) {
    (gemm.a.type == DType::f64 ? multiply<double> : multiply<float>)(gemm, invocation, index);
  }
}

}  // namespace hone::host
