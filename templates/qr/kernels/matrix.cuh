// What all QR kernels share: strided matrices, and the maths of a reflector.
#pragma once

#include "common/tile/reduce.cuh"
#include "qr/kernels/layout.hpp"

namespace hone::qr_op {

template <class T>
struct Matrix {
  T* data;
  i64 row_stride;
  i64 column_stride;

  __device__ __forceinline__ T& operator()(i64 row, i64 column) const {
    return data[row * row_stride + column * column_stride];
  }

  __device__ __forceinline__ Matrix from(i64 row, i64 column) const {
    return {&(*this)(row, column), row_stride, column_stride};
  }
};

/// Calls visit(matrix, row, column) over the whole grid, with neighbouring threads along a row or
/// else `down_columns`.
template <class Visit>
__device__ __forceinline__ void for_each_element_of(i64 batch, int rows, int columns,
                                                    bool down_columns, Visit visit) {
  const int inner = down_columns ? rows : columns;
  const int outer = down_columns ? columns : rows;
  for_each_index(batch * rows * columns, [&](i64 index) {
    const auto near = static_cast<int>(index % inner);
    const auto far = static_cast<int>(index / inner % outer);
    visit(index / inner / outer, down_columns ? near : far, down_columns ? far : near);
  });
}

/// Starts a cp.async of one element, or writes a zero and reads nothing.
template <class Real>
__device__ __forceinline__ void fetch_or_zero(Real* shared, const Real* global, bool reads) {
#pragma unroll
  for (int word = 0; word < static_cast<int>(sizeof(Real)) / 4; ++word) {
    copy_async_or_zero(reinterpret_cast<float*>(shared) + word,
                       reinterpret_cast<const float*>(global) + word, reads);
  }
}

// For fp64 these are exact.
using hone::fast_reciprocal;
using hone::fast_rsqrt;
__device__ __forceinline__ double fast_reciprocal(double x) { return 1 / x; }
__device__ __forceinline__ double fast_rsqrt(double x) { return rsqrt(x); }

/// Turns a pivot and the column below it into a reflector I - tau v v', with v = scale * column.
template <class Real>
struct Reflector {
  Real beta;
  Real tau;
  Real scale;

  /// `squares` is the column's sum of squares. What it lost to underflow must be negligible beside
  /// alpha^2 + squares, and it must be 0 only if the column is.
  __device__ __forceinline__ static Reflector of(Real alpha, Real squares,
                                                 bool does_nothing = false) {
    // One Newton step on each estimate is as exact as sqrt and division, without their branches.
    const auto inverse = [](Real x, Real guess) {
      return fma(fma(-x, guess, Real{1}), guess, guess);
    };
    const Real total = fma(alpha, alpha, squares);
    const Real guess = fast_rsqrt(total);
    const Real rough = total * guess;
    const Real norm = fma(fma(-rough, rough, total), guess / 2, rough);
    const Real tau = fma(fabs(alpha), inverse(norm, guess), Real{1});
    const Real scale = inverse(alpha + copysign(norm, alpha),
                               fast_reciprocal(fma(copysign(total, alpha), guess, alpha)));
    const bool acts = squares != 0 && !does_nothing;
    return {acts ? -copysign(norm, alpha) : alpha, acts ? tau : 0, acts ? scale : 0};
  }
};

}  // namespace hone::qr_op
