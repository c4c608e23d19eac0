// The whole QR of a batch in one launch. A team takes one strip of 32 columns and keeps it in
// registers: it applies the panels to its left as they are finished, factors it, and publishes it
// as a panel for the strips to its right. So A is read once and H written once.
//
// Teams take their jobs from a counter, in order. One that waits thus waits for a team that is
// already running, however few fit on the GPU at a time.
//
// Each column is first scaled by a power of two. That leaves the reflectors as they are and scales
// that column of R, and everything in between then fits fp16.
//
// Constants: HELD tiles in each of WARPS warps in each of CLUSTER blocks; PARTS of fp16 in each
// operand of an update; REGISTERS for each thread; COLUMN_MAJOR.
#include "qr/packed_panels.cuh"
#include "qr/panel.cuh"

namespace hone::qr_op {

/// Below 2^8, a column of 8192 has a norm that, doubled, still fits fp16.
constexpr int kLargestExponent = 7;

/// Returns how many panels are ready, once that is over `panel`. Each block of a team counts once.
__device__ __forceinline__ int wait_for_panel(const Team& team, const u32* progress, int panel) {
  if (thread_id() == 0) {
    // That is over half a minute, so only a bug gets there.
    constexpr int kMostPolls = 1 << 27;
    u32 ready = 0;
    for (int polls = 0; (ready = read_counter(progress) / CLUSTER) <= panel; ++polls) {
      if (polls == kMostPolls) __trap();
    }
    team.shared.panels_ready = ready;
  }
  __syncthreads();
  return static_cast<int>(team.shared.panels_ready);
}

__device__ __forceinline__ void apply_panels(Team& team, Strip& strip, const PackedPanels& packed,
                                             const u32* progress, int count) {
  int ready = 0;
#pragma unroll 1
  for (int panel = 0; panel < count; ++panel) {
    if (panel == ready) {
      ready = min(count, wait_for_panel(team, progress, panel));
      packed.fetch(team, strip, panel);
    }
    packed.apply<false>(team, strip, panel, panel + 1 < ready ? panel + 1 : PackedPanels::kNone);
  }
}

/// What turns a column of the factored strip into one of H.
struct alignas(16) Finish {
  float beta;
  float scale;
  float2 unscale;
};

/// The strip is staged.
__device__ __forceinline__ void publish(const Team& team, const Strip& strip,
                                        const Finish* finishes, const PackedPanels& packed,
                                        u32* progress) {
#pragma unroll 1
  for (int held = 0; held < HELD && strip.reaches(held, strip.index); ++held) {
    store_packed<PARTS>(packed.tile(strip.index, strip.level(held)), [&](int t, int s, int e) {
      const int depth = strip.depth(held, tile_row(t, e), tile_column(s));
      const float v =
          team.stage(held).own(t, s, e) * (finishes[tile_column(s)].scale * kPackedScale);
      return depth > 0 ? v : depth == 0 ? kPackedScale : 0;
    });
  }
  if (team.place() == kTeamWarps - 1) pack_triangle(packed.triangle(strip.index), team.shared.gram);
  __syncthreads();
  if (thread_id() == 0) raise_counter(progress);
}

/// `counters` is the next job, then each matrix's progress; all zero, and unused if no panel is
/// `published`. With `keeps_v` this writes H and tau. Without, it writes `out_rows` rows of R.
extern "C" __global__ void __maxnreg__(REGISTERS)
    qr_factor(float* out, i64 out_leading, i64 out_stride, float* tau, const float* a,
              i64 a_leading, i64 a_stride, u8* workspace, u32* counters, int batch, int group,
              int m, int n, int out_rows, int published, int keeps_v) {
  Team team;
  u32 number = blockIdx.x / CLUSTER;
  if (published > 0) {
    wait_for_previous_kernel();
    const u32 taken = team.leads() ? atomicAdd(counters, 1) : 0;
    number = __shfl_sync(
        kAllLanes, __float_as_uint(team.combine_rows(__uint_as_float(taken), LargerBits{}).x), 0);
  }
  const Job job(number, batch, group, tiles_for(n));
  const int k = min(m, n);
  const PackedPanels packed(workspace, job.matrix, m, published);
  u32* const progress = counters + 1 + job.matrix;

  Strip strip(team, job.strip, m);
  strip.load(matrix_of(a, a_leading, a_stride, job.matrix), m, n);
  const int exponent = strip.largest_exponent(team) - kLargestExponent;
  strip.scale_columns(-exponent);

  apply_panels(team, strip, packed, progress, min(job.strip, tiles_for(k)));
  Panel panel(team, strip);
  const int columns = k - kSide * job.strip;
  if (columns > 0) panel.factor(min(columns, kSide));

  auto* const finishes = reinterpret_cast<Finish*>(team.shared.partial_tiles[team.warp]);
  finishes[own_column()] = {panel.own.beta, panel.own.scale, power_of_two(exponent)};
  strip.stage();
  if (job.strip < published) publish(team, strip, finishes, packed, progress);

  if (keeps_v != 0 && strip.has_diagonal && own_column() < columns) {
    tau[i64{job.matrix} * k + kSide * job.strip + own_column()] = panel.own.tau;
  }
  strip.store(matrix_of(out, out_leading, out_stride, job.matrix), out_rows, n,
              [&](float element, int depth, int column) {
                const Finish finish = finishes[column];
                const float r =
                    (depth == 0 ? finish.beta : element) * finish.unscale.x * finish.unscale.y;
                return depth <= 0 ? r : keeps_v != 0 ? element * finish.scale : 0;
              });
}

}  // namespace hone::qr_op
