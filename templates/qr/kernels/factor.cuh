// The whole QR of a batch in one launch. A team takes one strip of 32 columns and keeps it in
// registers: it applies the panels to its left as they are finished, factors it, and publishes it
// as a panel for the strips to its right. So A is read once and H written once.
//
// Teams take their jobs from a counter, in order. One that waits thus waits for a team that is
// already running, however few fit on the GPU at a time.
//
// Each column is first scaled by a power of two. That leaves the reflectors as they are and scales
// that column of R, and everything in between then fits fp16. Rows that are much smaller than
// the others would lose digits there, so with KEEPS_ROWS a strip that has any is updated in fp32.
//
// Constants: HELD tiles in each of WARPS warps in each of CLUSTER blocks; PARTS of fp16 in each
// operand of an update; REGISTERS for each thread; COLUMN_MAJOR; KEEPS_ROWS.
#include "qr/kernels/packed_panels.cuh"
#include "qr/kernels/panel.cuh"

namespace hone::qr_op {

/// Below 2^8, a column of 8192 has a norm that, doubled, still fits fp16.
constexpr int kLargestExponent = 7;

/// A matrix's progress counts its narrow panels, and in units of this the wide ones, which follow
/// them. Each block of a team counts once.
constexpr u32 kWideUnit = 1 << 16;

/// Returns how many panels are ready, once that is over `panel`. Unless kWide it counts just the
/// narrow ones, and also returns when there will be no more of them.
template <bool kWide>
__device__ __forceinline__ int wait_for_panel(const Team& team, const u32* progress, int panel) {
  if (thread_id() == 0) {
    // That is over half a minute, so only a bug gets there.
    constexpr int kMostPolls = 1 << 27;
    const auto counted = [](u32 count) {
      return kWide ? count % kWideUnit + count / kWideUnit : count;
    };
    u32 count = 0;
    for (int polls = 0; (count = counted(read_counter(progress))) / CLUSTER <= panel; ++polls) {
      if (polls == kMostPolls) __trap();
    }
    team.shared.panels_ready = count % kWideUnit / CLUSTER;
  }
  __syncthreads();
  return static_cast<int>(team.shared.panels_ready);
}

/// Unless kWide, it gives up at a wide panel and returns false.
template <bool kWide>
__device__ __forceinline__ bool apply_panels(Team& team, Strip& strip, const PackedPanels& packed,
                                             const u32* progress, int count) {
  int ready = 0;
#pragma unroll 1
  for (int panel = 0; panel < count; ++panel) {
    if (panel == ready) {
      ready = min(count, wait_for_panel<kWide>(team, progress, panel));
      if (KEEPS_ROWS != 0 && !kWide && panel == ready) return false;
      packed.fetch(team, strip, panel);
    }
    const int next = panel + 1 < ready ? panel + 1 : PackedPanels::kNone;
    if constexpr (kWide) {
      packed.apply_wide<false>(team, strip, panel, next);
    } else {
      packed.apply<false>(team, strip, panel, next);
    }
  }
  return true;
}

/// What turns a column of the factored strip into one of H.
struct alignas(16) Finish {
  float beta;
  float scale;
  float2 unscale;
};

/// The strip is staged.
template <bool kWide>
__device__ __forceinline__ void publish(const Team& team, const Strip& strip,
                                        const Finish* finishes, const PackedPanels& packed,
                                        u32* progress, float tau) {
#pragma unroll 1
  for (int held = 0; held < HELD && strip.reaches(held, strip.index); ++held) {
    const auto element = [&](int t, int s, int e) {
      const int depth = strip.depth(held, tile_row(t, e), tile_column(s));
      const float v =
          team.stage(held).own(t, s, e) * (finishes[tile_column(s)].scale * kPackedScale);
      return depth > 0 ? v : depth == 0 ? kPackedScale : 0;
    };
    if constexpr (kWide) {
      store_wide(packed.tile(strip.index, strip.level(held)), element);
    } else {
      store_packed<PARTS>(packed.tile(strip.index, strip.level(held)), element);
    }
  }
  if (team.place() == 0) packed.write_header(strip.index, kWide, tau);
  if (team.place() == kTeamWarps - 1 && !kWide)
    pack_triangle(packed.triangle(strip.index), team.shared.gram);
  __syncthreads();
  if (thread_id() == 0) raise_counter(progress, kWide ? kWideUnit : 1);
}

/// The kernel's arguments.
struct Batch {
  float* out;
  i64 out_leading;
  i64 out_stride;
  float* tau;
  const float* a;
  i64 a_leading;
  i64 a_stride;
  u8* workspace;
  u32* counters;
  int count;
  int group;
  int m;
  int n;
  int out_rows;
  int published;
  bool keeps_v;
};

/// Unless kWide, it returns false, having written nothing, if the strip has small rows or meets a
/// wide panel.
template <bool kWide>
__device__ __forceinline__ bool factor_strip(Team& team, const Batch& batch, u32 number) {
  const Job job(number, batch.count, batch.group, tiles_for(batch.n));
  const int k = min(batch.m, batch.n);
  const PackedPanels packed(batch.workspace, job.matrix, batch.m, batch.published);
  u32* const progress = batch.counters + 1 + job.matrix;

  Strip strip(team, job.strip, batch.m);
  strip.load(matrix_of(batch.a, batch.a_leading, batch.a_stride, job.matrix), batch.m, batch.n);
  const int exponent = strip.largest_exponent(team) - kLargestExponent;
  strip.scale_columns(-exponent);
  if (KEEPS_ROWS != 0 && !kWide && batch.published > 0 &&
      has_small_rows(team, strip, batch.m, batch.n))
    return false;

  if (!apply_panels<kWide>(team, strip, packed, progress, min(job.strip, tiles_for(k))))
    return false;
  Panel panel(team, strip);
  const int columns = k - kSide * job.strip;
  if (columns > 0) panel.factor(min(columns, kSide));

  auto* const finishes = reinterpret_cast<Finish*>(team.shared.partial_tiles[team.warp]);
  finishes[own_column()] = {panel.own.beta, panel.own.scale, wide_power_of_two(exponent)};
  strip.stage();
  if (job.strip < batch.published)
    publish<kWide>(team, strip, finishes, packed, progress, panel.own.tau);

  if (batch.keeps_v && strip.has_diagonal && own_column() < columns) {
    batch.tau[i64{job.matrix} * k + kSide * job.strip + own_column()] = panel.own.tau;
  }
  strip.store(matrix_of(batch.out, batch.out_leading, batch.out_stride, job.matrix), batch.out_rows,
              batch.n, [&](float element, int depth, int column) {
                const Finish finish = finishes[column];
                const float r =
                    (depth == 0 ? finish.beta : element) * finish.unscale.x * finish.unscale.y;
                return depth <= 0 ? r : batch.keeps_v ? element * finish.scale : 0;
              });
  return true;
}

/// `counters` is the next job, then each matrix's progress; all zero, and unused if no panel is
/// `published`. With `keeps_v` this writes H and tau. Without, it writes `out_rows` rows of R.
extern "C" __global__ void __maxnreg__(REGISTERS)
    qr_factor(float* out, i64 out_leading, i64 out_stride, float* tau, const float* a,
              i64 a_leading, i64 a_stride, u8* workspace, u32* counters, int count, int group,
              int m, int n, int out_rows, int published, int keeps_v) {
  const Batch batch{out,      out_leading, out_stride, tau, a, a_leading, a_stride,  workspace,
                    counters, count,       group,      m,   n, out_rows,  published, keeps_v != 0};
  Team team;
  u32 number = blockIdx.x / CLUSTER;
  if (published > 0) {
    wait_for_previous_kernel();
    const u32 taken = team.leads() ? atomicAdd(counters, 1) : 0;
    number = __shfl_sync(
        kAllLanes, __float_as_uint(team.combine_rows(__uint_as_float(taken), LargerBits{}).x), 0);
  }
  // Starting again costs little, and keeps the wide code from taking the narrow code's registers.
  // The shuffle hides that the two have their addresses in common.
  if (!factor_strip<false>(team, batch, number))
    factor_strip<true>(team, batch, __shfl_sync(kAllLanes, number, 0));
}

}  // namespace hone::qr_op
