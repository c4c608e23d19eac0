// From the split-K parts of V'C to the weights W for which C - V W applies a block of reflectors.
//
// W is T'V'C for the transpose of the block, and T V'C for the block itself. The inverse of T is
// V'V above the diagonal and 1 / tau on it, so W comes by substitution and T is never formed.
//
// `parts` is [batch, part, column, reflector], and the result replaces part 0. Either `sharers`
// warps add up the parts of one column, and the first of them solves for it, or a warp has several
// columns, which then share its loads of V'V.
//
// Constants: REAL; PER_LANE, the reflectors of each lane; COLUMNS, those of each warp; SOLVE, which
// is one of Solve; SPLITS, whether `lows` [batch, column, reflector] gets the result's low parts.
#include "qr/kernels/blocked/real.cuh"
#include "qr/kernels/blocked/tf32_parts.cuh"

namespace hone::qr_op {

enum class Solve { none, forward, backward };
constexpr Solve kSolve = Solve::SOLVE;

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

extern "C" __global__ void __launch_bounds__(kBlockedThreads)
    qr_weights(Real* parts, float* lows, int pitch, int part_count, const Real* gram,
               int gram_pitch, i64 gram_stride, const Real* tau, i64 tau_stride, i64 batch,
               int columns, int width, int sharers) {
  const int lane = lane_id();
  const int warp = warp_id();
  const i64 group = (i64{blockIdx.x} * kBlockedWarps + warp) / sharers;
  const i64 matrix = group / pieces(columns, COLUMNS);
  const int first = static_cast<int>(group % pieces(columns, COLUMNS)) * COLUMNS;
  const i64 part_stride = i64{columns} * pitch;
  Real* const own = parts + matrix * part_count * part_stride + i64{first} * pitch + lane;
  const auto exists = [&](int column, int slot) {
    return matrix < batch && first + column < columns && 32 * slot + lane < width;
  };

  Real y[COLUMNS][PER_LANE];
#pragma unroll
  for (int column = 0; column < COLUMNS; ++column) {
    // In fp32 the errors of many equal terms, as a matrix of low rank has them, would pile up.
    double sums[PER_LANE] = {};
#pragma unroll 4
    for (int part = warp % sharers; part < part_count; part += sharers) {
      const Real* const line = own + part * part_stride + column * pitch;
#pragma unroll
      for (int slot = 0; slot < PER_LANE; ++slot)
        sums[slot] += exists(column, slot) ? line[32 * slot] : 0;
    }
    if constexpr (COLUMNS == 1) add_over_sharers(sums, sharers);
#pragma unroll
    for (int slot = 0; slot < PER_LANE; ++slot) y[column][slot] = static_cast<Real>(sums[slot]);
  }
  if (warp % sharers != 0 || matrix >= batch) return;
  if constexpr (kSolve != Solve::none) {
    substitute<kSolve == Solve::forward>(y, gram + matrix * gram_stride, gram_pitch,
                                         tau + matrix * tau_stride, width);
  }
#pragma unroll
  for (int at = 0; at < COLUMNS * PER_LANE; ++at) {
    const int column = at / PER_LANE;
    const int slot = at % PER_LANE;
    if (!exists(column, slot)) continue;
    own[column * pitch + 32 * slot] = y[column][slot];
    if constexpr (SPLITS != 0) {
      lows[(matrix * columns + first + column) * pitch + 32 * slot + lane] =
          low_part(static_cast<float>(y[column][slot]));
    }
  }
}

}  // namespace hone::qr_op
