// What the plan and the kernel for tiny matrices must agree on. Both include this file.
#pragma once

namespace hone::qr_op {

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
  int matrices = 32 / lanes;
  int line_pitch = lines.lanes == 1 ? along.size : along.lanes * (along.held | 1);
  int matrix_pitch = lanes * ((lines.size * line_pitch / lanes) | 1);
  int elements = matrices * matrix_pitch;
};

}  // namespace hone::qr_op
