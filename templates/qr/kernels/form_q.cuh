// Q from packed panels, which qr_factor left or qr_pack makes. A team takes one strip of the
// identity and applies the panels to it, from its own back to the first.
//
// Constants: as in factor.cuh.
#include "qr/kernels/packed_panels.cuh"

namespace hone::qr_op {

/// No element of Q is over 1, so this much of fp16's range is free.
constexpr float kQScale = 4096;

extern "C" __global__ void __maxnreg__(REGISTERS)
    qr_form(float* q, i64 leading, i64 stride, u8* workspace, int batch, int group, int m,
            int columns, int panels) {
  Team team;
  const int strips = tiles_for(columns);
  const Job job(blockIdx.x / CLUSTER, batch, group, strips);
  const PackedPanels packed(workspace, job.matrix, m, panels);
  // The last strips have the most to do, so they go first.
  Strip strip(team, strips - 1 - job.strip, m);
  strip.for_each([&](float& element, int held, int t, int s, int e) {
    element = held == 0 && strip.has_diagonal && tile_row(t, e) == tile_column(s) ? kQScale : 0;
  });
  int panel = min(strip.index, panels - 1);
  static_assert(PackedPanels::kNone == -1);
  PackedPanels::Format format = packed.format(panel);
  if (panel >= 0) packed.fetch(team, strip, panel);
#pragma unroll 1
  for (; panel >= 0 && !format.is_wide(); --panel) {
    format = packed.format(panel - 1);
    packed.apply<true>(team, strip, panel, panel - 1);
  }
  // A wide panel leaves small elements in the strip, which all later ones must keep.
  if constexpr (KEEPS_ROWS != 0) {
#pragma unroll 1
    for (; panel >= 0; --panel) packed.apply_wide<true>(team, strip, panel, panel - 1);
  }
  strip.stage();
  strip.store(matrix_of(q, leading, stride, job.matrix), m, columns,
              [](float element, int, int) { return element / kQScale; });
}

}  // namespace hone::qr_op
