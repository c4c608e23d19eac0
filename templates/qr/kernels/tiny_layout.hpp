// What the plan and the kernel for tiny matrices must agree on. Both include this file.
#pragma once

namespace hone::qr_op {

/// In a block whose groups each lie within a warp.
constexpr int kMostTinyWarps = 4;

enum class TinyTask { geqrf, orgqr, qr };

/// One side of a matrix: so many lanes take turns along it, and each holds so many indices.
struct TinySide {
  int lanes;
  int held;
  int size = lanes * held;
};

/// Where a warp's matrices lie in shared memory, in elements. A line is a row if they are
/// row-major, and a column if not. Each pitch is an odd multiple of the lanes that it steps over,
/// so lanes that read their own elements never meet in a bank.
struct TinyStageLayout {
  TinySide lines;
  TinySide along;
  int lanes = lines.lanes * along.lanes;
  int matrices = lanes < 32 ? 32 / lanes : 1;
  int line_pitch = lines.lanes == 1 ? along.size : along.lanes * (along.held | 1);
  int matrix_pitch = lanes * ((lines.size * line_pitch / lanes) | 1);
  int elements = matrices * matrix_pitch;
};

/// The same for a block's matrix. The pitch is an odd multiple of a warp's lanes along a line.
struct BlockStageLayout {
  TinySide rows;
  TinySide columns;
  bool column_major;
  int lines = column_major ? columns.size : rows.size;
  int length = column_major ? rows.size : columns.size;
  int in_warp = column_major ? rows.lanes : 32 / rows.lanes;
  int pitch = in_warp * ((length + in_warp - 1) / in_warp | 1);
};

}  // namespace hone::qr_op
