// Copies a part of each matrix and fills in the rest; view.hpp describes the parts.
//
// Constants: TO and FROM, the types of the destination and the source.
#include "qr/kernels/matrix.cuh"

namespace hone::qr_op {

extern "C" __global__ void qr_copy(TO* to, i64 to_row_stride, i64 to_column_stride, i64 to_stride,
                                   const FROM* from, i64 row_stride, i64 column_stride, i64 stride,
                                   i64 batch, int rows, int columns, int which, int shift) {
  const auto part = static_cast<Part>(which);
  for_each_element_of(batch, rows, columns, to_row_stride == 1, [&](i64 matrix, int i, int j) {
    const bool is_read =
        part == Part::all || (part == Part::upper && i <= j) || (part == Part::reflectors && i > j);
    const Matrix<const FROM> source{from + matrix * stride, row_stride, column_stride};
    Matrix<TO>{to + matrix * to_stride, to_row_stride, to_column_stride}(i, j) =
        is_read          ? source(i, j)
        : i == j + shift ? 1
                         : 0;
  });
}

/// A batch in the form that cuBLAS takes.
extern "C" __global__ void qr_addresses(TO** addresses, TO* first, i64 stride, i64 count) {
  for_each_index(count, [&](i64 i) { addresses[i] = first + i * stride; });
}

}  // namespace hone::qr_op
