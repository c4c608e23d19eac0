// A warp's columns of the weights W, for which C - V W applies a block of reflectors.
//
// W is T'V'C for the transpose of the block, and T V'C for the block itself. The inverse of T is
// V'V above the diagonal and 1 / tau on it, so W comes by substitution and T is never formed.
//
// Either `sharers` warps add up the split-K parts of one column, and the first of them goes on with
// it, or a warp has several columns, which then share its loads of V'V.
//
// Constants: REAL; PER_LANE, the reflectors of each lane; COLUMNS, those of each warp; SPLITS,
// whether the result's low parts are stored too.
#pragma once

#include "qr/kernels/blocked/real.cuh"
#include "qr/kernels/blocked/tf32_parts.cuh"

namespace hone::qr_op {

/// Lane l has the reflectors l, l + 32 and so on.
template <bool kForward>
__device__ __forceinline__ void substitute(Real (&y)[COLUMNS][PER_LANE], const Real* gram,
                                           int pitch, const Real* tau, int width) {
  constexpr int kInFlight = PER_LANE <= 2 ? 32 / PER_LANE : 32 / PER_LANE * 8 / sizeof(Real);
  const int lane = lane_id();
  const auto in_order = [](int i, int count) { return kForward ? i : count - 1 - i; };
#pragma unroll
  for (int turn = 0; turn < PER_LANE; ++turn) {
    const int slot = in_order(turn, PER_LANE);
    if (32 * slot >= width) continue;
    const Real own_tau = 32 * slot + lane < width ? tau[32 * slot + lane] : 0;
#pragma unroll 1
    for (int first = 0; first < 32; first += kInFlight) {
      Real products[kInFlight][PER_LANE];
#pragma unroll
      for (int at = 0; at < kInFlight * PER_LANE; ++at) {
        const int j = 32 * slot + in_order(first + at / PER_LANE, 32);
        const int i = 32 * (at % PER_LANE) + lane;
        const bool is_later =
            in_order(at % PER_LANE, PER_LANE) >= turn && (kForward ? i > j : i < j);
        products[at / PER_LANE][at % PER_LANE] =
            is_later && max(i, j) < width ? gram[j * pitch + i] : 0;
      }
#pragma unroll
      for (int at = 0; at < kInFlight * COLUMNS; ++at) {
        const int step = at / COLUMNS;
        Real(&column)[PER_LANE] = y[at % COLUMNS];
        const Real solved =
            __shfl_sync(kAllLanes, own_tau * column[slot], in_order(first + step, 32));
#pragma unroll
        for (int later = turn; later < PER_LANE; ++later) {
          const int other = in_order(later, PER_LANE);
          column[other] = fma(-products[step][other], solved, column[other]);
        }
      }
    }
#pragma unroll
    for (Real(&column)[PER_LANE] : y) column[slot] *= own_tau;
  }
}

/// The whole block calls this. The first of each `sharers` warps gets the sums of them all.
__device__ __forceinline__ void add_over_sharers(double (&sums)[PER_LANE], int sharers) {
  __shared__ double of_warps[kBlockedWarps][PER_LANE][32];
  const int warp = warp_id();
#pragma unroll
  for (int slot = 0; slot < PER_LANE; ++slot) of_warps[warp][slot][lane_id()] = sums[slot];
  __syncthreads();
  if (warp % sharers != 0) return;
#pragma unroll 1
  for (int other = warp + 1; other < warp + sharers; ++other) {
#pragma unroll
    for (int slot = 0; slot < PER_LANE; ++slot) sums[slot] += of_warps[other][slot][lane_id()];
  }
}

/// `parts` is [batch, part, column, reflector], and the result replaces part 0. `lows` is [batch,
/// column, reflector].
struct WeightParts {
  Real* parts;
  float* lows;
  int pitch;
  int part_count;
  i64 batch;
  int columns;
  int width;
  int sharers;
};

class WarpWeights {
 public:
  Real y[COLUMNS][PER_LANE];
  i64 matrix;
  int first;  ///< Of the warp's columns.

  /// The whole block calls this. The columns before `first_summed` start as 0, and have room in
  /// part 0 alone. With `is_wanted`, only the matrices that it names have sums.
  __device__ __forceinline__ explicit WarpWeights(const WeightParts& all, int first_summed = 0,
                                                  const int* is_wanted = nullptr)
      : all_(all) {
    const i64 group = (i64{blockIdx.x} * kBlockedWarps + warp_) / all.sharers;
    matrix = group / pieces(all.columns, COLUMNS);
    first = static_cast<int>(group % pieces(all.columns, COLUMNS)) * COLUMNS;
    is_live_ = matrix < all.batch && (is_wanted == nullptr || is_wanted[matrix] != 0);
    const i64 part_stride = i64{all.columns - first_summed} * all.pitch;
    own_ = all.parts + matrix * all.part_count * part_stride +
           (matrix * first_summed + first) * all.pitch + lane_id();
#pragma unroll
    for (int column = 0; column < COLUMNS; ++column) {
      // In fp32 the errors of many equal terms, as a matrix of low rank has them, would pile up.
      double sums[PER_LANE] = {};
      const int count = !is_live_ || first + column < first_summed ? 0 : all.part_count;
#pragma unroll 8
      for (int part = warp_ % all.sharers; part < count; part += all.sharers) {
        const Real* const line = own_ + part * part_stride + column * all.pitch;
#pragma unroll
        for (int slot = 0; slot < PER_LANE; ++slot)
          sums[slot] += exists(column, slot) ? line[32 * slot] : 0;
      }
      if constexpr (COLUMNS == 1) add_over_sharers(sums, all.sharers);
#pragma unroll
      for (int slot = 0; slot < PER_LANE; ++slot) y[column][slot] = static_cast<Real>(sums[slot]);
    }
  }

  __device__ __forceinline__ bool has_sums() const { return warp_ % all_.sharers == 0 && is_live_; }

  /// Calls visit(weight, column, reflector) for those of the lane that exist.
  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) {
#pragma unroll
    for (int at = 0; at < COLUMNS * PER_LANE; ++at) {
      const int column = at / PER_LANE;
      const int slot = at % PER_LANE;
      if (exists(column, slot)) visit(y[column][slot], first + column, 32 * slot + lane_id());
    }
  }

  __device__ __forceinline__ void store() {
    for_each([&](Real weight, int column, int j) {
      own_[(column - first) * all_.pitch + j - lane_id()] = weight;
      if constexpr (SPLITS != 0) {
        all_.lows[(matrix * all_.columns + column) * all_.pitch + j] =
            low_part(static_cast<float>(weight));
      }
    });
  }

 private:
  __device__ __forceinline__ bool exists(int column, int slot) const {
    return first + column < all_.columns && 32 * slot + lane_id() < all_.width;
  }

  WeightParts all_;
  int warp_ = warp_id();
  bool is_live_;
  Real* own_;
};

}  // namespace hone::qr_op
