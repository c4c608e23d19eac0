// From the split-K parts of V'C to the weights W for which C - V W applies a block of reflectors.
//
// W is T'V'C for the transpose of the block, and T V'C for the block itself. The inverse of T is
// V'V above the diagonal and 1 / tau on it, so W comes by substitution and T is never formed.
//
// `parts` is [batch, part, column, reflector], and the result replaces part 0. `sharers` warps add
// up the parts of one column, and the first of them solves for it.
//
// Constants: REAL; PER_LANE, the reflectors of each lane; SOLVE, which is one of Solve.
#include "qr/kernels/blocked/real.cuh"

namespace hone::qr_op {

enum class Solve { none, forward, backward };
constexpr Solve kSolve = Solve::SOLVE;

/// Lane l has the reflectors l, l + 32 and so on.
template <bool kForward>
__device__ __forceinline__ void substitute(Real (&y)[PER_LANE], const Real* gram, int pitch,
                                           const Real* tau, int width) {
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
      for (int step = 0; step < kInFlight; ++step) {
        const Real solved = __shfl_sync(kAllLanes, own_tau * y[slot], in_order(first + step, 32));
#pragma unroll
        for (int later = turn; later < PER_LANE; ++later) {
          const int other = in_order(later, PER_LANE);
          y[other] = fma(-products[step][other], solved, y[other]);
        }
      }
    }
    y[slot] *= own_tau;
  }
}

extern "C" __global__ void __launch_bounds__(kBlockedThreads)
    qr_weights(Real* parts, int pitch, int part_count, const Real* gram, int gram_pitch,
               i64 gram_stride, const Real* tau, i64 tau_stride, i64 batch, int columns, int width,
               int sharers) {
  __shared__ double of_warps[kBlockedWarps][PER_LANE][32];
  follow_previous_kernel();
  const int lane = lane_id();
  const int warp = warp_id();
  const i64 line = (i64{blockIdx.x} * kBlockedWarps + warp) / sharers;
  const i64 matrix = line / columns;
  const i64 part_stride = i64{columns} * pitch;
  Real* const own = parts + matrix * part_count * part_stride + line % columns * pitch + lane;
  const auto exists = [&](int slot) { return matrix < batch && 32 * slot + lane < width; };

  // In fp32 the errors of many equal terms, as a matrix of low rank has them, would pile up.
  double sums[PER_LANE] = {};
#pragma unroll 4
  for (int part = warp % sharers; part < part_count; part += sharers) {
#pragma unroll
    for (int slot = 0; slot < PER_LANE; ++slot)
      sums[slot] += exists(slot) ? own[part * part_stride + 32 * slot] : 0;
  }
#pragma unroll
  for (int slot = 0; slot < PER_LANE; ++slot) of_warps[warp][slot][lane] = sums[slot];
  __syncthreads();
  if (warp % sharers != 0 || matrix >= batch) return;
  Real y[PER_LANE];
#pragma unroll
  for (int slot = 0; slot < PER_LANE; ++slot) {
#pragma unroll 1
    for (int other = 1; other < sharers; ++other) sums[slot] += of_warps[warp + other][slot][lane];
    y[slot] = static_cast<Real>(sums[slot]);
  }
  if constexpr (kSolve != Solve::none) {
    substitute<kSolve == Solve::forward>(y, gram + matrix * gram_stride, gram_pitch,
                                         tau + matrix * tau_stride, width);
  }
#pragma unroll
  for (int slot = 0; slot < PER_LANE; ++slot) {
    if (exists(slot)) own[32 * slot] = y[slot];
  }
}

}  // namespace hone::qr_op
