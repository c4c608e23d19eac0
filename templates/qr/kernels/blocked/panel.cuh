// Householder QR of up to 32 columns and 32 WARPS rows in one block: a leaf or the root of a TSQR.
//
// A lane holds one column of its warp's 32 rows. So a dot product needs no shuffle, and a step
// takes one barrier. Lane r also keeps track of the warp's row r.
//
// The root takes its pivots down the diagonal, as LAPACK does. A leaf takes the largest element of
// the column, since a small row that became a pivot would get errors of the size of the large ones.
//
// Constants: REAL; WARPS.
#include "qr/kernels/blocked/tree_node.cuh"

namespace hone::qr_op {

struct PanelShared {
  /// What the warps tell each other in one step. Each proposes a pivot row.
  struct Exchange {
    Real dots[WARPS][32];
    Real proposed_rows[WARPS][32];
    u32 merits[WARPS];
  };

  alignas(16) Real columns[WARPS][32];
  Exchange exchanges[2];
  Real r[kPanelWidth][kPanelWidth + 1];
  Real gram[kPanelWidth][kPanelWidth + 1];  ///< V'V below the diagonal, and tau on it.
};

class PanelRows {
 public:
  Real elements[32];
  int step = kPanelWidth;  ///< In which the lane's row became the pivot, if it has.
  Real scale = 0;          ///< Makes the lane's column into v, once it is finished.

  __device__ __forceinline__ PanelRows(PanelShared& shared, const TreeNode& node)
      : shared_(shared), is_root_(node.is_root), has_row_(thread_id() < node.rows) {}

  /// `in` starts at the warp's rows, of which `rows` exist.
  __device__ __forceinline__ void load(Matrix<const Real> in, int rows, int width) {
    const int count = lane_id() < width ? rows : 0;
    const Real* source = &in(0, lane_id());
#pragma unroll
    for (int r = 0; r < 32; ++r, source += in.row_stride) elements[r] = r < count ? *source : 0;
  }

  __device__ __forceinline__ void store_v(Matrix<Real> out, int rows, int width) const {
    const int lane = lane_id();
    const int count = lane < width ? rows : 0;
    Real* target = &out(0, lane);
#pragma unroll
    for (int r = 0; r < 32; ++r, target += out.row_stride) {
      const int of_row = __shfl_sync(kAllLanes, step, r);
      if (r < count) *target = of_row > lane ? elements[r] * scale : of_row == lane ? 1 : 0;
    }
  }

  __device__ __forceinline__ void factor(int width) {
#pragma unroll 1
    for (int j = 0, turn = 0; j < width; turn ^= 1) j += try_column(j, turn) ? 1 : 0;
  }

 private:
  static constexpr u32 kEligible = 1U << 31;
  static constexpr int kBoostExponent = 40;
  static constexpr Real kBoost = 0x1p40;
  /// Stands for squares that underflow, since tau may be 0 only for a column of zeros.
  static constexpr Real kTrace = 0x1p-126;

  /// The lane with the greatest merit, whose last 5 bits are free, and that merit.
  __device__ __forceinline__ static u32 best_of(u32 merit) {
    return __reduce_max_sync(kAllLanes, (merit & ~31U) | static_cast<u32>(lane_id()));
  }

  __device__ __forceinline__ u32 merit_of(Real x, int j) const {
    if (is_root_) return thread_id() == j ? kEligible : 0;
    u32 words[sizeof x / 4];
    memcpy(words, &x, sizeof x);
    return has_row_ && step == kPanelWidth ? words[sizeof x / 4 - 1] | kEligible : 0;
  }

  /// Registers cannot be indexed, so this is a tree of selects.
  template <int kFirst = 0, int kCount = 32>
  __device__ __forceinline__ Real element_at(int row) const {
    if constexpr (kCount == 1) {
      return elements[kFirst];
    } else {
      const Real low = element_at<kFirst, kCount / 2>(row);
      const Real high = element_at<kFirst + kCount / 2, kCount / 2>(row);
      return (row & kCount / 2) != 0 ? high : low;
    }
  }

  /// Column j's element in the lane's row, or 0 if that belongs to R.
  __device__ __forceinline__ Real take_column(int j) {
    __syncwarp();
    if (lane_id() == j) {
#pragma unroll
      for (int first = 0; first < 32; first += Vector::kCount) {
        Vector vector;
#pragma unroll
        for (int i = 0; i < Vector::kCount; ++i) vector.elements[i] = elements[first + i];
        *reinterpret_cast<Vector*>(column() + first) = vector;
      }
    }
    __syncwarp();
    const Real x = column()[lane_id()];
    if (step < j && boosts_ == 0) shared_.r[step][j] = x;
    return step < j ? 0 : x;
  }

  /// Each lane gives one row's value, and visits those of all the warp's rows.
  template <class Visit>
  __device__ __forceinline__ void spread(Real value, Visit visit) {
    __syncwarp();
    column()[lane_id()] = value;
    __syncwarp();
    for_each_in_line(column(), visit);
  }

  /// Returns the proposed row. A leaf's dot products include the pivot's row, which is not known
  /// yet.
  __device__ __forceinline__ int propose(PanelShared::Exchange& exchange, Real x, int j) {
    const int lane = lane_id();
    const u32 merit = best_of(merit_of(x, j));
    const int proposed = static_cast<int>(merit % 32);
    const Real summed = is_root_ && thread_id() == j ? 0 : x;
    const bool has_any = __any_sync(kAllLanes, summed != 0 ? 1 : 0) != 0;
    Real dots[4] = {lane == j && has_any ? kTrace : 0};
    spread(summed,
           [&](int r, Real of_row) { dots[r % 4] = fma(of_row, elements[r], dots[r % 4]); });
    exchange.dots[warp_][lane] = (dots[0] + dots[1]) + (dots[2] + dots[3]);
    if (merit >= kEligible) exchange.proposed_rows[warp_][lane] = element_at(proposed);
    if (lane == 0) exchange.merits[warp_] = merit;
    return proposed;
  }

  /// Factors column j, or scales it up for another try if its squares may have underflowed.
  __device__ __forceinline__ bool try_column(int j, int turn) {
    const int lane = lane_id();
    PanelShared::Exchange& exchange = shared_.exchanges[turn];
    const Real x = take_column(j);
    const int proposed = propose(exchange, x, j);
    __syncthreads();

    const int winner = static_cast<int>(best_of(lane < WARPS ? exchange.merits[lane] : 0) % 32);
    Real dots[4] = {};
#pragma unroll
    for (int w = 0; w < WARPS; ++w) dots[w % 4] += exchange.dots[w][lane];
    const Real total = (dots[0] + dots[1]) + (dots[2] + dots[3]);
    const Real in_pivot_row = exchange.proposed_rows[winner][lane];
    const Real alpha = exchange.proposed_rows[winner][j];
    // What this cancels is negligible beside the pivot's row, to which it is added again.
    const Real dot = is_root_ ? total : fma(-alpha, in_pivot_row, total);
    const Real squares = __shfl_sync(kAllLanes, total != 0 && dot < kTrace ? kTrace : dot, j);
    // All lanes agree, but only a vote tells the compiler so.
    if (__any_sync(kAllLanes, fma(alpha, alpha, squares) < 1 && squares != 0 ? 1 : 0) != 0) {
      spread(x * kBoost,
             [&](int r, Real boosted) { elements[r] = lane == j ? boosted : elements[r]; });
      ++boosts_;
      return false;
    }

    const auto reflector = Reflector<Real>::of(alpha, squares);
    const Real with_v = fma(reflector.scale, dot, in_pivot_row);
    const Real weight = lane > j ? reflector.tau * with_v : 0;
    if (warp_ == winner && lane == proposed) step = j;
    spread(step == j ? 1 : x * reflector.scale,
           [&](int r, Real v) { elements[r] = fma(-v, weight, elements[r]); });
    if (warp_ == WARPS - 1) {
      shared_.gram[j][lane] = lane == j ? reflector.tau : scale * with_v;
      if (lane == j) {
        shared_.r[j][j] =
            boosts_ == 0 ? reflector.beta : ldexp(reflector.beta, -kBoostExponent * boosts_);
      }
    }
    if (lane == j) scale = reflector.scale;
    boosts_ = 0;
    return true;
  }

  __device__ __forceinline__ Real* column() const { return shared_.columns[warp_]; }

  PanelShared& shared_;
  int warp_ = warp_id();
  bool is_root_;
  bool has_row_;
  int boosts_ = 0;
};

/// Factors `from`, scaled first if it `scales`, and leaves V in `v` with its ones and zeros. The
/// two may be the same. R goes to `stack`, whose rows are `pitch` apart: for leaves that is
/// `width`. Each block leaves its V'V, with tau on the diagonal, and its pivot rows.
extern "C" __global__ void __launch_bounds__(32 * WARPS, most_panel_warps(sizeof(Real)) /
                                                             (WARPS < 4 ? 4 : WARPS))
    qr_panel(Real* v, i64 v_row_stride, i64 v_column_stride, i64 v_stride, const Real* from,
             i64 row_stride, i64 column_stride, i64 stride, const u32* sizes, int scales,
             Real* stack, int pitch, i64 stack_stride, Real* grams, int* pivots, Real* tau,
             i64 tau_stride, int rows, int width, int leaves) {
  __shared__ PanelShared shared;
  follow_previous_kernel();
  const int lane = lane_id();
  TreeNode node(rows, width, leaves);
  const auto first = [&] { return node.first_row + 32 * warp_id(); };
  const auto rows_held = [&] { return node.rows - 32 * warp_id(); };
  const Matrix<const Real> in{from + node.matrix * stride, row_stride, column_stride};

  PanelRows panel(shared, node);
  panel.load(in.from(first(), 0), rows_held(), width);
  const int shift =
      scales != 0 && lane < width ? shift_for(sizes[i64{node.matrix} * width + lane]) : 0;
  if (scales != 0) {
#pragma unroll
    for (Real& element : panel.elements) element = ldexp(element, shift);
  }
  if (!node.is_root && node.leaf == 0 && lane < width) {
#pragma unroll 4
    for (int i = thread_id() / 32; i < width; i += WARPS)
      stack[node.matrix * stack_stride + i * pitch + lane] = ldexp(in(i, lane), shift);
  }
  panel.factor(width);

  // The shuffle makes the compiler work the node out again, and not keep it in registers.
  node = TreeNode(rows, width, __shfl_sync(kAllLanes, leaves, 0));
  const Matrix<Real> out{v + node.matrix * v_stride, v_row_stride, v_column_stride};
  panel.store_v(out.from(first(), 0), rows_held(), width);
  if (panel.step < width) pivots[i64{blockIdx.x} * width + panel.step] = thread_id();
  __syncthreads();
  if (lane >= width) return;
  stack += node.matrix * stack_stride + node.place_in_stack(width);
  for (int i = thread_id() / 32; i < width; i += WARPS) {
    stack[i * pitch + lane] = i <= lane ? shared.r[i][lane] : 0;
    grams[(i64{blockIdx.x} * width + i) * width + lane] = shared.gram[max(i, lane)][min(i, lane)];
  }
  if (node.is_root && thread_id() < 32)
    tau[node.matrix * tau_stride + lane] = shared.gram[lane][lane];
}

}  // namespace hone::qr_op
