// A matrix in the registers of a group of lanes, and Householder QR of it: LAPACK's geqr2 and
// org2r.
//
// The group is a grid of ROW_LANES by COLUMN_LANES, which may be a single lane or a whole block.
// Rows and columns are both dealt out cyclically, so every lane has work until the last steps. A
// lane's slot (r, c) is row r * ROW_LANES + row_lane() and column c * COLUMN_LANES + column_lane().
// The lanes that share a column are neighbours in a warp. Slots outside the matrix hold zeros,
// which no reflector changes.
#pragma once

#include "qr/kernels/matrix.cuh"

namespace hone::qr_op {

using Real = REAL;

/// An exact scaling that brings a number up or down to about 2^kExponent, and its inverse.
struct Scaling {
  /// Sums of squares stay finite, and what is 2^-kExponent of the number is still over 1.
  static constexpr int kExponent = 40;

  Real factor;
  Real inverse;

  /// Both factors must be normal numbers, so the very smallest sizes fall short, though by too
  /// little for their squares to underflow.
  __device__ __forceinline__ static Scaling of(Real size) {
    using Bits = Either<kSame<Real, float>, u32, u64>;
    constexpr int kFractionBits = kSame<Real, float> ? 23 : 52;
    constexpr int kBias = kSame<Real, float> ? 127 : 1023;
    const auto power_of_two = [](int exponent) {
      const Bits bits = static_cast<Bits>(exponent + kBias) << kFractionBits;
      Real power = 0;
      memcpy(&power, &bits, sizeof power);
      return power;
    };
    Bits bits = 0;
    memcpy(&bits, &size, sizeof bits);
    const int exponent = static_cast<int>(bits >> kFractionBits & (2 * kBias + 1)) - kBias;
    const int shift = min(kExponent - exponent, kBias - 1);
    return {power_of_two(shift), power_of_two(-shift)};
  }
};

class TinyMatrix {
 public:
  static constexpr int kLanes = ROW_LANES * COLUMN_LANES;
  static constexpr bool kSpansWarps = kLanes > 32;

  Real slots[HELD_ROWS][HELD_COLUMNS];
  Real tau[HELD_COLUMNS] = {};  ///< Of each of the lane's columns.

  __device__ __forceinline__ static int row_lane() { return lane_id() % ROW_LANES; }
  __device__ __forceinline__ static int column_lane() {
    return (kSpansWarps ? thread_id() : lane_id() % kLanes) / ROW_LANES;
  }
  __device__ __forceinline__ static int row(int r) { return r * ROW_LANES + row_lane(); }
  __device__ __forceinline__ static int column(int c) { return c * COLUMN_LANES + column_lane(); }

  template <class Visit>
  __device__ __forceinline__ static void for_each_slot(Visit visit) {
    for_rows(0, [&](int r) { for_columns(0, [&](int c) { visit(r, c); }); });
  }

  template <class Visit>
  __device__ __forceinline__ static void for_columns(int first, Visit visit) {
    for_range<HELD_COLUMNS>(first, visit);
  }

  /// Leaves R on and above the diagonal, the first `k` reflectors below it, and their tau.
  __device__ __forceinline__ void factor(int k) {
    // Scaling a column leaves the reflectors as they are, and scales that column of R.
    Real inverses[HELD_COLUMNS];
    for_columns(0, [&](int c) {
      const Scaling scaling = Scaling::of(largest(0, [&](int r) { return slots[r][c]; }));
      for_rows(0, [&](int r) { slots[r][c] *= scaling.factor; });
      inverses[c] = scaling.inverse;
    });
    Boost boost;
#pragma unroll
    for (int first = 0; first < kMostSteps; first += kRun) {
#pragma unroll 1
      for (int step = 0; step < kRun && first + step < k;)
        step += try_column(Pivot(first, step), boost) ? 1 : 0;
    }
    for_each_slot([&](int r, int c) {
      if (row(r) <= column(c)) slots[r][c] *= inverses[c];
    });
  }

  /// Turns the first `k` reflectors into Q, from the last back to the first.
  __device__ __forceinline__ void form_q(int k) {
    for_each_slot([&](int r, int c) {
      if (row(r) <= column(c) || column(c) >= k) slots[r][c] = row(r) == column(c) ? 1 : 0;
    });
#pragma unroll
    for (int first = kMostSteps - kRun; first >= 0; first -= kRun) {
#pragma unroll 1
      for (int step = kRun - 1; step >= 0; --step) {
        if (first + step < k) form_column(Pivot(first, step));
      }
    }
  }

 private:
  static constexpr int kRows = ROW_LANES * HELD_ROWS;
  static constexpr int kColumns = COLUMN_LANES * HELD_COLUMNS;
  static constexpr int kMostSteps = kRows < kColumns ? kRows : kColumns;
  /// Registers cannot be indexed, so steps are unrolled. But this many in a row have their pivots
  /// in one slot and can share their code, which a lone warp would otherwise wait for.
  static constexpr int kRun = ROW_LANES < COLUMN_LANES ? ROW_LANES : COLUMN_LANES;

  using Column = Real[HELD_ROWS];

  /// Element (j, j), which is in slot (r, c) of some lane. Earlier slots are finished.
  struct Pivot {
    int j;
    int r;
    int c;

    __device__ __forceinline__ Pivot(int first, int step)
        : j(first + step), r(first / ROW_LANES), c(first / COLUMN_LANES) {}

    __device__ __forceinline__ bool is_in_row(int slot) const { return slot == r && row(r) == j; }
    __device__ __forceinline__ bool is_above(int slot) const { return slot > r || row(r) > j; }
    __device__ __forceinline__ bool is_in_column() const { return column(c) == j; }

    /// The value in the lane that has this lane's rows and the pivot's column.
    __device__ __forceinline__ Real from_column(Real value) const {
      if constexpr (COLUMN_LANES == 1) return value;
      return __shfl_sync(kAllLanes, value, j % COLUMN_LANES * ROW_LANES + row_lane(), kLanes);
    }

    /// The value in the lane that has this lane's columns and the pivot's row.
    __device__ __forceinline__ Real from_row(Real value) const {
      if constexpr (ROW_LANES == 1) return value;
      return __shfl_sync(kAllLanes, value, j % ROW_LANES, ROW_LANES);
    }
  };

  /// The bounds are constants so that this unrolls before `first` is known.
  template <int kEnd, class Visit>
  __device__ __forceinline__ static void for_range(int first, Visit visit) {
#pragma unroll
    for (int i = 0; i < kEnd; ++i) {
      if (i >= first) visit(i);
    }
  }

  template <class Visit>
  __device__ __forceinline__ static void for_rows(int first, Visit visit) {
    for_range<HELD_ROWS>(first, visit);
  }

  /// The largest size in a column, from row slot `first` down.
  template <class Element>
  __device__ __forceinline__ static Real largest(int first, Element element) {
    Real size = 0;
    for_rows(first, [&](int r) { size = fmax(size, fabs(element(r))); });
#pragma unroll
    for (int distance = ROW_LANES / 2; distance > 0; distance /= 2)
      size = fmax(size, __shfl_xor_sync(kAllLanes, size, distance));
    return size;
  }

  template <class Element>
  __device__ __forceinline__ static Real dot(int first, const Column& x, Element element) {
    Real sum = 0;
    for_rows(first, [&](int r) { sum = fma(x[r], element(r), sum); });
    return sum_over_lanes<ROW_LANES>(sum);
  }

  /// A row lane's part of the pivot's column, on its way to other warps. An odd number of vectors
  /// keeps the lanes in different banks.
  struct alignas(16) SharedColumn {
    static constexpr int kVector = 16 / sizeof(Real);

    Real rows[(HELD_ROWS / kVector + 1 | 1) * kVector - 1];
    Real tau;
  };

  /// Two of these take turns, so a step needs just one barrier.
  __device__ __forceinline__ static SharedColumn& shared_column(const Pivot& pivot) {
    __shared__ SharedColumn columns[2][ROW_LANES];
    return columns[pivot.j % 2][row_lane()];
  }

  /// Gives every lane its rows of the pivot's column, with zeros down to the pivot. Returns that.
  __device__ __forceinline__ Real broadcast(Column& x, const Pivot& pivot) const {
    if constexpr (kSpansWarps) {
      SharedColumn& shared = shared_column(pivot);
      if (pivot.is_in_column()) {
        for_rows(pivot.r, [&](int r) { shared.rows[r] = slots[r][pivot.c]; });
        shared.tau = tau[pivot.c];
      }
      __syncthreads();
      for_rows(pivot.r, [&](int r) { x[r] = shared.rows[r]; });
    } else {
      for_rows(pivot.r, [&](int r) { x[r] = pivot.from_column(slots[r][pivot.c]); });
    }
    const Real alpha = pivot.from_row(x[pivot.r]);
    if (!pivot.is_above(pivot.r)) x[pivot.r] = 0;
    return alpha;
  }

  __device__ __forceinline__ void subtract(const Column& v, int first, int c, Real weight) {
    for_rows(first, [&](int r) { slots[r][c] = fma(-v[r], weight, slots[r][c]); });
  }

  /// If little is left of the pivot's column, its squares may underflow. It is then scaled up, and
  /// tried again. The other matrices of the warp come through that unchanged.
  struct Boost {
    bool is_done = false;
    Real inverse = 1;
    /// tau may be 0 only if x is. These squares are as negligible beside alpha as the true ones.
    Real trace = 0;
  };

  /// Returns false if it boosted the column instead. Nothing branches until the end, so that the
  /// products with x overlap the reflector's root and quotient.
  __device__ __forceinline__ bool try_column(const Pivot& pivot, Boost& boost) {
    Column x;
    const Real alpha = broadcast(x, pivot);
    const Real squares = dot(pivot.r, x, [&](int r) { return x[r]; });
    const bool waits = __any_sync(kAllLanes, squares < 1 && !boost.is_done ? 1 : 0) != 0;
    const auto reflector = Reflector<Real>::of(alpha, squares + boost.trace, waits);
    const Real scale = waits ? 1 : reflector.scale;
    Column v;
    for_rows(pivot.r, [&](int r) { v[r] = pivot.is_in_row(r) ? 1 : x[r] * scale; });
    for_columns(pivot.c + (COLUMN_LANES == 1 ? 1 : 0), [&](int c) {
      const Real with_x = dot(pivot.r, x, [&](int r) { return slots[r][c]; });
      const Real with_v = fma(reflector.scale, with_x, pivot.from_row(slots[pivot.r][c]));
      subtract(v, pivot.r, c, c > pivot.c || column(c) > pivot.j ? reflector.tau * with_v : 0);
    });
    const bool is_own = pivot.is_in_column();
    for_rows(pivot.r, [&](int r) {
      Real& slot = slots[r][pivot.c];
      slot = is_own && pivot.is_above(r) ? v[r] : slot;
      slot = is_own && pivot.is_in_row(r) ? reflector.beta * boost.inverse : slot;
    });
    tau[pivot.c] = is_own ? reflector.tau : tau[pivot.c];
    boost = {};
    if (waits) [[unlikely]]
      boost = boost_column(pivot, alpha, v, squares < 1);
    return !waits;
  }

  /// Below the pivot, `x` is its column.
  __device__ __forceinline__ Boost boost_column(const Pivot& pivot, Real alpha, const Column& x,
                                                bool is_small) {
    const Real size = largest(pivot.r, [&](int r) { return pivot.is_above(r) ? x[r] : 0; });
    const Scaling scaling = is_small ? Scaling::of(fmax(size, fabs(alpha))) : Scaling{1, 1};
    for_rows(pivot.r, [&](int r) {
      if (pivot.is_in_column() && (pivot.is_above(r) || pivot.is_in_row(r)))
        slots[r][pivot.c] *= scaling.factor;
    });
    if constexpr (kSpansWarps) __syncthreads();  // The next try has the same SharedColumn.
    return {true, scaling.inverse, size != 0 ? static_cast<Real>(0x1p-126) : 0};
  }

  /// The pivot's column becomes one of the identity, and then is reflected with those to its right.
  __device__ __forceinline__ void form_column(const Pivot& pivot) {
    Column v;
    broadcast(v, pivot);
    const Real tau_j = kSpansWarps ? shared_column(pivot).tau : pivot.from_column(tau[pivot.c]);
    const bool is_own = pivot.is_in_column();
    for_rows(pivot.r, [&](int r) {
      v[r] = pivot.is_in_row(r) ? 1 : v[r];
      slots[r][pivot.c] = is_own && pivot.is_above(r) ? 0 : slots[r][pivot.c];
    });
    for_columns(pivot.c, [&](int c) {
      const Real with_v = dot(pivot.r, v, [&](int r) { return slots[r][c]; });
      subtract(v, pivot.r, c, c > pivot.c || column(c) >= pivot.j ? tau_j * with_v : 0);
    });
  }
};

}  // namespace hone::qr_op
