// Householder QR of up to WIDTH columns in one block: a leaf or the root of a TSQR.
//
// A thread holds 4 columns of HELD_ROWS rows, so each shuffled element of the pivot's column serves
// 4 dot products and up to 4 updates. Lane i also keeps track of column i. A step takes one
// barrier. In it the pivot's row moves to shared memory, where it becomes a row of R.
//
// The root takes its pivots down the diagonal, as LAPACK does. A leaf takes the largest element of
// the column, since a small row that became a pivot would get errors of the size of the large ones.
// For the same reason it swaps a column for a later one that is much larger. Its R is then no
// triangle, which the level above does not need.
//
// Constants: REAL; WIDTH; WARPS; HELD_ROWS; ROOT, which is 1 or 0.
#include "qr/kernels/blocked/node_tile.cuh"

namespace hone::qr_op {

constexpr bool kIsRoot = ROOT != 0;
constexpr int kColumnLanes = WIDTH / kHeldColumns;
constexpr int kRowLanes = WARPS * 32 / kColumnLanes;

using PanelTile = NodeTile<HELD_ROWS, kRowLanes, kColumnLanes>;

__device__ __forceinline__ int row_lane() { return thread_id() / kColumnLanes; }

/// A row's claim to be the pivot: the leading bits of its element's size, then its row lane, then
/// its slot. So the greatest bid also says where the pivot is.
struct Bid {
  static constexpr u32 kSlots = 32;
  static constexpr u32 kLeastSize = kSlots * 32 * most_panel_warps(sizeof(Real));
  static_assert(HELD_ROWS <= kSlots);

  u32 bits;

  __device__ __forceinline__ static Bid of_row(u32 row) {
    return {row % kRowLanes * kSlots + row / kRowLanes};
  }

  /// The warp's greatest. `x` is zero outside `open`, and a row of that wins even if all are zero.
  __device__ __forceinline__ static Bid of_warp(const Real (&x)[HELD_ROWS], u32 open) {
    u32 best = kLeastSize + 31 - __clz(static_cast<int>(open));
    // Were this a constant, each row would take two instructions.
    const u32 of_size = open != 0 ? (1U << 31) - kLeastSize : 0;
#pragma unroll
    for (u32 r = 0; r < HELD_ROWS; ++r) {
      u32 words[sizeof(Real) / 4];
      memcpy(words, &x[r], sizeof words);
      best = max(best, (words[sizeof(Real) / 4 - 1] & of_size) | r);
    }
    return {__reduce_max_sync(kAllLanes, best | row_lane() * kSlots)};
  }

  __device__ __forceinline__ u32 lane() const { return bits % kLeastSize / kSlots; }
  __device__ __forceinline__ u32 warp() const { return lane() / (32 / kColumnLanes); }
  __device__ __forceinline__ u32 row() const { return bits % kSlots * kRowLanes + lane(); }
  /// As a set of this thread's rows, which is empty if the row is another's.
  __device__ __forceinline__ u32 own() const {
    return (bits ^ row_lane() * kSlots) % kLeastSize < kSlots ? 1U << bits % kSlots : 0;
  }
};

struct PanelShared {
  /// What the warps tell each other in one step.
  struct alignas(16) Exchange {
    u32 bids[WARPS];
    PanelTile::Row proposed_rows[WARPS];
    Real dots[WARPS][32];
  };

  Exchange exchanges[2];
  // What each step leaves. A pivot's row has the input's order of columns. Finished columns are yet
  // to be scaled, here as in the registers.
  Real pivot_rows[WIDTH][WIDTH];
  Real with_v[WIDTH][WIDTH + 1];
  Reflector<Real> reflectors[WIDTH];
  Bid pivots[WIDTH];
};
static_assert(sizeof(PanelShared) <= panel_shared_bytes(WARPS, WIDTH, sizeof(Real)));

class Panel {
 public:
  PanelTile tile;
  u32 open;  ///< The thread's rows that exist and have not been pivots.

  __device__ __forceinline__ Panel(PanelShared& shared, int rows, Real diagonal)
      : open(PanelTile::rows_among(rows - row_lane())), shared_(shared), diagonal_(diagonal) {}

  /// Multiplies the tracked column by 2^shift. That may be out of range, but its halves are not.
  __device__ __forceinline__ void shift_columns(int shift) {
    const Real halves[] = {ldexp(Real{1}, shift / 2), ldexp(Real{1}, shift - shift / 2)};
#pragma unroll
    for (const Real half : halves) scale_columns(half);
  }

  /// Leaves V in the open rows.
  __device__ __forceinline__ void factor(int width) {
    int j = 0;
    // Registers cannot be indexed, so each slot has its own code. That also skips finished slots.
#pragma unroll
    for (int c = 0; c < kHeldColumns; ++c) {
      const int end = min(width, (c + 1) * kColumnLanes);
#pragma unroll 1
      do {
        j += try_column(j, c) ? 1 : 0;
      } while (j < end);
      if (j == width) break;
    }
    __syncthreads();
    own_ = shared_.reflectors[min(column_, width - 1)];
    own_.beta = ldexp(own_.beta, exponent_);
    scale_columns(own_.scale);
  }

  /// Which of the input's columns the tracked one is.
  __device__ __forceinline__ int origin() const { return kIsRoot ? column_ : origin_; }

  /// The tracked column's results in row i of R, in pivot i's row of V, and in row i of V'V, which
  /// has tau on its diagonal.
  struct Results {
    Real r;
    Real v;
    Real gram;
  };

  __device__ __forceinline__ Results results(int i) const {
    const int earlier = min(i, column_);
    const Real gram = shared_.with_v[max(i, column_)][earlier] * shared_.reflectors[earlier].scale;
    const Real element = shared_.pivot_rows[i][origin()];
    if (i == column_) return {own_.beta, diagonal_, own_.tau};
    return {i < column_ ? element : 0, i > column_ ? element * own_.scale : 0, gram};
  }

 private:
  using Column = Real[HELD_ROWS];

  static constexpr int kPivotSlots = kIsRoot ? (WIDTH - 1) / kRowLanes + 1 : HELD_ROWS;
  static constexpr int kBoostExponent = 40;
  static constexpr Real kBoost = 0x1p40;
  /// The most that a leaf's step subtracts from a row, over the row's element in the pivot's
  /// column.
  static constexpr Real kMostGrowth = 16;
  /// Stands for squares that underflow, since tau may be 0 only for a column of zeros.
  static constexpr Real kTrace = 0x1p-126;

  /// The value in the lane that keeps track of the column in slot c.
  __device__ __forceinline__ static Real of_slot(Real value, int c) {
    return __shfl_sync(kAllLanes, value, PanelTile::column(c));
  }

  __device__ __forceinline__ void scale_columns(Real factor) {
#pragma unroll
    for (int c = 0; c < kHeldColumns; ++c) {
      const Real of_column = of_slot(factor, c);
#pragma unroll
      for (PanelTile::Part& row : tile.rows) row.slots[c] *= of_column;
    }
  }

  /// The warp's part of x' times the tracked column. Lanes swap halves, so few sums are shuffled.
  __device__ __forceinline__ Real dot_in_warp(const Column& x) const {
    Real dots[kHeldColumns] = {};
#pragma unroll
    for (int r = 0; r < HELD_ROWS; ++r) {
#pragma unroll
      for (int c = 0; c < kHeldColumns; ++c) dots[c] = fma(x[r], tile.rows[r].slots[c], dots[c]);
    }
    const auto fold = [](Real low, Real high, int distance) {
      const bool keeps_high = (lane_id() & distance) != 0;
      return (keeps_high ? high : low) +
             __shfl_xor_sync(kAllLanes, keeps_high ? low : high, distance);
    };
    Real dot =
        fold(fold(dots[0], dots[2], WIDTH / 2), fold(dots[1], dots[3], WIDTH / 2), WIDTH / 4);
#pragma unroll
    for (int distance = WIDTH; distance < 32; distance *= 2)
      dot += __shfl_xor_sync(kAllLanes, dot, distance);
    return dot;
  }

  template <int kFirst = 0, int kCount = WARPS>
  __device__ __forceinline__ static Real dot_in_block(const PanelShared::Exchange& exchange) {
    if constexpr (kCount == 1) {
      return exchange.dots[kFirst][lane_id()];
    } else {
      return dot_in_block<kFirst, kCount / 2>(exchange) +
             dot_in_block<kFirst + kCount / 2, kCount - kCount / 2>(exchange);
    }
  }

  /// Returns the pivot, once all warps have left their dot products and their best rows.
  __device__ __forceinline__ Bid agree(PanelShared::Exchange& exchange, const Column& x, int j) {
    Bid bid = kIsRoot ? Bid::of_row(j) : Bid::of_warp(x, open);
    exchange.dots[warp_][lane_id()] = dot_in_warp(x);
    const u32 proposed = bid.own();
    PanelTile::Part& proposal = exchange.proposed_rows[warp_].parts[PanelTile::column_lane()];
#pragma unroll
    for (int r = 0; r < kPivotSlots; ++r) {
      if (PanelTile::has(proposed, r)) proposal = tile.rows[r];
    }
    if (!kIsRoot && lane_id() == 0) exchange.bids[warp_] = bid.bits;
    __syncthreads();
    if constexpr (!kIsRoot) {
#pragma unroll
      for (const u32 bits : exchange.bids) bid.bits = max(bid.bits, bits);
    }
    return bid;
  }

  /// Factors column j, which is in slot c. If its squares may have underflowed, or the rows would
  /// grow, it scales or swaps the column for another try instead.
  __device__ __forceinline__ bool try_column(int j, int c) {
    // A leaf's sums include the pivot's row, which is not known yet.
    const u32 summed = kIsRoot ? open & ~Bid::of_row(j).own() : open;
    Column x;
#pragma unroll
    for (int r = 0; r < HELD_ROWS; ++r) {
      const bool counts = r >= kPivotSlots || PanelTile::has(summed, r);
      const Real element = PanelTile::from_lane(j, tile.rows[r].slots[c]);
      x[r] = counts ? element : -Real{0};  // With +0 the compiler makes a mask, in 3 instructions.
    }
    PanelShared::Exchange& exchange = shared_.exchanges[j & 1];
    const Bid pivot = agree(exchange, x, j);

    const Real total = dot_in_block(exchange);
    const Real in_pivot_row = exchange.proposed_rows[pivot.warp()][column_];
    const Real alpha = __shfl_sync(kAllLanes, in_pivot_row, j);
    // What this cancels is negligible beside the pivot's row, to which it is added again.
    const Real dot = kIsRoot ? total : fma(-alpha, in_pivot_row, total);
    Real squares = __shfl_sync(kAllLanes, total, j);
    if (!kIsRoot) squares = fma(-alpha, alpha, squares);

    // The whole block agrees, but only a vote tells the compiler that a warp does.
    if (__any_sync(kAllLanes, squares < 1 ? 1 : 0) != 0) [[unlikely]] {
      squares = is_zero(x) ? 0 : fmax(squares, kTrace);
      if (__any_sync(kAllLanes, squares != 0 && fma(alpha, alpha, squares) < 1 ? 1 : 0) != 0) {
        boost(j, c);
        return false;
      }
    }

    const auto reflector = Reflector<Real>::of(alpha, squares);
    const Real with_v = fma(reflector.scale, dot, in_pivot_row);
    const Real weight = column_ > j ? reflector.tau * with_v : 0;
    if (!kIsRoot && swaps_for_larger(j, c, fabs(weight), kMostGrowth * fabs(reflector.beta)))
      return false;
    subtract(x, weight * reflector.scale, c);
    open &= ~pivot.own();
    if (thread_id() < WIDTH) {
      shared_.pivot_rows[j][origin()] = in_pivot_row - weight;
      shared_.with_v[j][column_] = diagonal_ == 0 ? reflector.scale * dot : with_v;
    }
    if (thread_id() == 32 * (WARPS - 1)) {
      shared_.reflectors[j] = reflector;
      shared_.pivots[j] = pivot;
    }
    return true;
  }

  /// The whole block calls this.
  __device__ __forceinline__ static bool is_zero(const Column& x) {
    bool has_any = false;
#pragma unroll
    for (const Real element : x) has_any |= element != 0;
    return __syncthreads_or(has_any ? 1 : 0) == 0;
  }

  __device__ __forceinline__ void boost(int j, int c) {
    const u32 boosted = PanelTile::column(c) == j ? open : 0;
#pragma unroll
    for (int r = 0; r < HELD_ROWS; ++r) {
      if (PanelTile::has(boosted, r)) tile.rows[r].slots[c] *= kBoost;
    }
    if (column_ == j) exponent_ -= kBoostExponent;
  }

  /// Swaps column j for one whose `weight` is over `limit`, if there is one. That column is several
  /// times as long, so the swaps end.
  __device__ __forceinline__ bool swaps_for_larger(int j, int first, Real weight, Real limit) {
    const bool is_boosted = column_ == j && exponent_ != 0;
    if (__any_sync(kAllLanes, weight > limit || is_boosted ? 1 : 0) == 0) [[likely]]
      return false;
    const int exponent = __shfl_sync(kAllLanes, exponent_, j);
    const u32 larger = __ballot_sync(kAllLanes, weight > ldexp(limit, exponent) ? 1 : 0);
    if (larger == 0) return false;
    shift_columns(is_boosted ? exponent : 0);
    if (is_boosted) exponent_ = 0;
    swap_columns(j, first, __ffs(static_cast<int>(larger)) - 1);
    __syncthreads();  // The next try has the same Exchange.
    return true;
  }

  /// Column j is in slot `first`, and `other` lies after it.
  __device__ __forceinline__ void swap_columns(int j, int first, int other) {
    // Given a comparison of indices, the compiler would index the tile, and so put it in memory.
    const u32 of_other_slot = __shfl_sync(kAllLanes, 1U << other / kColumnLanes, 0);
    const u32 here = PanelTile::column_lane() == other % kColumnLanes ? of_other_slot : 0;
#pragma unroll
    for (PanelTile::Part& row : tile.rows) {
      Real offered = row.slots[first];
#pragma unroll
      for (int c = 1; c < kHeldColumns; ++c) {
        const Real element = row.slots[c];
        offered = c > first && PanelTile::has(here, c) ? element : offered;
      }
      const Real of_j = PanelTile::from_lane(j, row.slots[first]);
      const Real of_other = PanelTile::from_lane(other, offered);
#pragma unroll
      for (int c = 0; c < kHeldColumns; ++c) {
        if (c == first && PanelTile::column(c) == j) row.slots[c] = of_other;
        if (c >= first && PanelTile::has(here, c)) row.slots[c] = of_j;
      }
    }
    origin_ = __shfl_sync(kAllLanes, origin_,
                          column_ == j       ? other
                          : column_ == other ? j
                                             : column_);
  }

  /// Subtracts x times each column's weight, from slot `first` on.
  __device__ __forceinline__ void subtract(const Column& x, Real weight, int first) {
#pragma unroll
    for (int c = 0; c < kHeldColumns; ++c) {
      if (c < first) continue;
      const Real of_column = of_slot(weight, c);
#pragma unroll
      for (int r = 0; r < HELD_ROWS; ++r)
        tile.rows[r].slots[c] = fma(-x[r], of_column, tile.rows[r].slots[c]);
    }
  }

  PanelShared& shared_;
  Real diagonal_;  ///< Of V, in its results and in V'V.
  int warp_ = warp_id();
  int column_ = lane_id() % WIDTH;  ///< The tracked column.
  int origin_ = column_;
  int exponent_ = 0;  ///< Undoes its boosts.
  Reflector<Real> own_{};
};

/// Factors `from`, scaled first if it `scales`, and leaves V in `v` with its ones and zeros. The
/// two may be the same. R goes to `stack`, whose rows are `pitch` apart: for leaves that is
/// `width`. Each block leaves its V'V, with tau on the diagonal, and its pivot rows. A root that
/// `forms_q` leaves the ones out of both, as qr_expand needs it.
extern "C" __global__ void __launch_bounds__(32 * WARPS, most_panel_warps(sizeof(Real)) / WARPS)
    qr_panel(Real* v, i64 v_row_stride, i64 v_column_stride, i64 v_stride, const Real* from,
             i64 row_stride, i64 column_stride, i64 stride, const u32* sizes, int scales,
             Real* stack, int pitch, i64 stack_stride, Real* grams, int* pivots, Real* tau,
             i64 tau_stride, int rows, int width, int leaves, int forms_q, const int* is_done,
             int was_tried) {
  auto& shared = dynamic_shared_as<PanelShared>();
  TreeNode node(rows, width, kIsRoot ? 0 : leaves);
  if (node.is_spare(is_done, was_tried)) return;
  const Matrix<const Real> in{from + node.matrix * stride, row_stride, column_stride};
  const int column = thread_id() % WIDTH;

  Panel panel(shared, node.rows, kIsRoot && forms_q != 0 ? 0 : 1);
  panel.tile.load(in.from(node.first_row + row_lane(), 0), panel.open, width);
  const int shift =
      scales != 0 && column < width ? shift_for(sizes[i64{node.matrix} * width + column]) : 0;
  if (!kIsRoot && node.leaf == 0) {
    BlockSquare<32 * WARPS> top(in, width);
    top.for_each([&](int, Real& element) { element = ldexp(element, shift); });
    top.store({stack + node.matrix * stack_stride, pitch, 1});
  }
  if (scales != 0) panel.shift_columns(shift);
  panel.factor(width);

  // The shuffle makes the compiler work the node out again, and not keep it in registers.
  node = TreeNode(rows, width, kIsRoot ? 0 : __shfl_sync(kAllLanes, leaves, 0));
  const auto out = Matrix<Real>{v + node.matrix * v_stride, v_row_stride, v_column_stride}.from(
      node.first_row, 0);
  panel.tile.store(out.from(row_lane(), 0), panel.open, width);
  stack += node.matrix * stack_stride + node.place_in_stack(width);
  if (column >= width) return;
#pragma unroll 2
  for (int i = thread_id() / WIDTH; i < width; i += 32 * WARPS / WIDTH) {
    const Panel::Results results = panel.results(i);
    out(shared.pivots[i].row(), column) = results.v;
    stack[i * pitch + panel.origin()] = results.r;
    grams[(i64{blockIdx.x} * width + i) * width + column] = results.gram;
  }
  if (thread_id() < width) {
    pivots[i64{blockIdx.x} * width + column] = static_cast<int>(shared.pivots[column].row());
    if (kIsRoot) tau[node.matrix * tau_stride + column] = shared.reflectors[column].tau;
  }
}

}  // namespace hone::qr_op
