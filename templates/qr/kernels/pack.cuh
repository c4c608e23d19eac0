// Packed panels from the first `k` reflectors in LAPACK's compact form. A team takes one panel.
//
// Constants: as in factor.cuh.
#include "qr/kernels/packed_panels.cuh"

namespace hone::qr_op {

extern "C" __global__ void __maxnreg__(REGISTERS)
    qr_pack(u8* workspace, const float* h, i64 leading, i64 stride, const float* tau, int batch,
            int m, int k) {
  Team team;
  const int panels = tiles_for(k);
  const Job job(blockIdx.x / CLUSTER, batch, batch, panels);
  const PackedPanels packed(workspace, job.matrix, m, panels);
  Strip strip(team, job.strip, m);
  const int column = kSide * job.strip + own_column();
  const float given_tau = column < k ? tau[i64{job.matrix} * k + column] : 0;
  strip.load(matrix_of(h, leading, stride, job.matrix), m, k, job.strip);
  strip.for_each([&](float& element, int held, int t, int s, int e) {
    const int depth = tile_row(t, e) - tile_column(s);
    if (held == 0 && strip.has_diagonal && depth <= 0) element = depth == 0 ? 1 : 0;
  });
  // geqrf makes no element of v over 1. Other reflectors are scaled to be like that.
  const int exponent = strip.largest_exponent(team);
  strip.scale_columns(kPackedExponent - exponent);
  const bool is_wide = KEEPS_ROWS != 0 && has_small_reflectors(team, strip, m, k);
  strip.stage();
  const float own_tau = ldexpf(given_tau, 2 * exponent);
  if (team.place() == 0) packed.write_header(job.strip, is_wide, own_tau);
  if (is_wide) {
#pragma unroll 1
    for (int held = 0; held < HELD && strip.reaches(held, job.strip); ++held) {
      store_wide(packed.tile(job.strip, strip.level(held)),
                 [&](int t, int s, int e) { return team.stage(held).own(t, s, e); });
    }
    return;
  }

  Tile gram{};
#pragma unroll 1
  for (int held = 0; held < HELD && strip.reaches(held, job.strip); ++held) {
    StagedTile& stage = team.stage(held);
    Tile v;
    for_each_element([&](int t, int s, int e) { v.at(t, s, e) = stage.own(t, s, e); });
    __syncwarp();
    const auto element = [&](int t, int s, int e) { return v.at(t, s, e); };
    store_packed<PARTS>(packed.tile(job.strip, strip.level(held)), element);
    store_packed<PARTS>(stage.bytes(), element);
    __syncwarp();
    add_product<PARTS, false, 2>(gram.halves, stage.bytes(), v.halves);
  }
  team.sum_tiles(gram, [&](int half, const Accumulator<kSide>& acc) {
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      team.shared.gram[tile_column(2 * half + i % 4 / 2)][tile_row(i / 4, i % 2)] =
          acc[i / 4][i % 4] / (kPackedScale * kPackedScale);
    }
  });
  if (team.place() != kTeamWarps - 1) return;
  team.shared.gram[own_column()][own_column()] = own_tau;
  __syncwarp();
  pack_triangle(packed.triangle(job.strip), team.shared.gram);
}

}  // namespace hone::qr_op
