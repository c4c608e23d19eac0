#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "hone/op/plan.hpp"
#include "templates/qr/kernels/layout.hpp"

namespace hone::qr_op {

/// A batch of matrices in a plan. Strides count elements.
struct View {
  Ref data;
  DType type;
  i64 batch;
  int rows;
  int columns;
  bool column_major = false;
  i64 leading = column_major ? rows : columns;
  i64 matrix_stride = leading * (column_major ? columns : rows);

  i64 row_stride() const { return column_major ? 1 : leading; }
  i64 column_stride() const { return column_major ? leading : 1; }
  i64 elements() const { return batch * rows * columns; }
  /// The elements from the first of a matrix to its last, with the gaps between.
  i64 matrix_span() const {
    return (rows - 1) * row_stride() + (columns - 1) * column_stride() + 1;
  }
  i64 span() const { return elements() == 0 ? 0 : (batch - 1) * matrix_stride + matrix_span(); }
  i64 bytes() const { return span() * size_of(type); }

  View block(int row, int column, int height, int width) const {
    const Ref corner = data + (row * row_stride() + column * column_stride()) * size_of(type);
    return {corner, type, batch, height, width, column_major, leading, matrix_stride};
  }
  /// From (row, column) to the last row, and to before `end_column`.
  View from(int row, int column, int end_column) const {
    return block(row, column, rows - row, end_column - column);
  }
  View members(i64 first, i64 count) const {
    const Ref start = data + first * matrix_stride * size_of(type);
    return {start, type, count, rows, columns, column_major, leading, matrix_stride};
  }
  View transposed() const {
    return {data, type, batch, columns, rows, !column_major, leading, matrix_stride};
  }
  /// The same, in a new part of the plan's workspace.
  View reserved(Plan& plan, std::string name) const {
    View placed = *this;
    placed.data = plan.reserve(std::move(name), bytes());
    return placed;
  }
  Matrices matrices() const { return {data, type, leading, matrix_stride, column_major}; }

  /// `before`, then the four arguments by which a kernel takes a view, then `after`.
  std::vector<KernelArgument> among(std::vector<KernelArgument> before,
                                    std::initializer_list<KernelArgument> after) const {
    before.insert(before.end(), {data, row_stride(), column_stride(), matrix_stride});
    before.insert(before.end(), after);
    return before;
  }
};

/// c = a b, or c -= a b.
inline Gemm product(const View& c, const View& a, const View& b, bool subtract = false) {
  return {c.rows,
          c.columns,
          a.columns,
          c.batch,
          a.matrices(),
          b.matrices(),
          c.matrices(),
          subtract ? -1.0 : 1.0,
          subtract ? 1.0 : 0.0};
}

inline std::string qr_entry(const char* name) { return std::string("hone::qr_op::") + name; }

/// Copies between views of any layout, and from fp32 to fp64. `upper` leaves zeros below the
/// diagonal; `reflectors` zeros above it and ones on it; `identity` reads nothing. The ones
/// move `shift` rows down, so a large shift leaves none.
Launch copy_step(const View& to, const View& from, Part part = Part::all, int shift = 0);
inline Launch identity_step(const View& to, int shift = 0) {
  return copy_step(to, to, Part::identity, shift);
}

}  // namespace hone::qr_op
