// geqrf, orgqr or qr of a batch of tiny matrices, in one launch and with no workspace.
//
// A group of ROW_LANES by COLUMN_LANES lanes owns a matrix and keeps all of it in registers, each
// lane HELD_ROWS by HELD_COLUMNS elements (tiny_matrix.cuh). The true sizes are arguments, and may
// be anything up to that. A warp owns as many neighbouring matrices as it has groups, and reads all
// of them before it writes any (tiny_stage.cuh). Warps share nothing, unless a group is
// larger than one. It is then the whole block (block_stage.cuh).
//
// Constants: those four; REAL, the type; COLUMN_MAJOR, for the input and the outputs alike.
#include "qr/kernels/block_stage.cuh"

namespace hone::qr_op {

using Stage = Either<TinyMatrix::kSpansWarps, BlockStage, TinyStage>;

/// `a` is [m, n], and for orgqr has just the reflectors. `out` is H for geqrf, where it may be `a`,
/// and the first `out_rows` rows of R for qr. Q is left out if it has no columns.
extern "C" __global__ void __launch_bounds__(TinyMatrix::kSpansWarps ? TinyMatrix::kLanes
                                                                     : 32 * kMostTinyWarps)
    qr_tiny(Real* out, i64 out_leading, i64 out_stride, int out_rows, Real* q, i64 q_leading,
            i64 q_stride, int q_columns, Real* tau, const Real* a, i64 a_leading, i64 a_stride,
            int batch, int m, int n, int task_number) {
  const auto task = static_cast<TinyTask>(task_number);
  const int warp = static_cast<int>(blockIdx.x * (blockDim.x / 32)) + warp_id();
  const int first =
      TinyMatrix::kSpansWarps ? static_cast<int>(blockIdx.x) : warp * Stage::kMatrices;
  if (first >= batch) return;
  const Stage stage(first, batch - first);
  const int k = min(m, n);
  const int own = first + lane_id() / TinyMatrix::kLanes;
  const auto for_each_tau = [&](auto visit) {
    TinyMatrix::for_columns(0, [&](int c) {
      const int column = TinyMatrix::column(c);
      if (own < batch && column < k) visit(c, tau[i64{own} * k + column]);
    });
  };

  TinyMatrix matrix;
  if (task == TinyTask::orgqr) for_each_tau([&](int c, Real stored) { matrix.tau[c] = stored; });
  stage.load(matrix, {a, a_leading, a_stride, m, n});
  if (task != TinyTask::orgqr) {
    // The last row has nothing below it to clear.
    matrix.factor(min(m - 1, n));
    const bool keeps_v = task == TinyTask::geqrf;
    stage.store({out, out_leading, out_stride, out_rows, n}, [&](int r, int c) {
      return keeps_v || TinyMatrix::row(r) <= TinyMatrix::column(c) ? matrix.slots[r][c] : 0;
    });
    if (keeps_v && TinyMatrix::row_lane() == 0)
      for_each_tau([&](int c, Real& stored) { stored = matrix.tau[c]; });
  }
  if (q_columns > 0) {
    matrix.form_q(k);
    stage.store({q, q_leading, q_stride, m, q_columns},
                [&](int r, int c) { return matrix.slots[r][c]; });
  }
}

}  // namespace hone::qr_op
