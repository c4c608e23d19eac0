// A matrix's finished panels in the workspace, each as H = I - V T V' in packed tiles (layout.hpp
// gives their order): writing one, and applying one to a strip.
#pragma once

#include "qr/kernels/grading.cuh"
#include "qr/kernels/wide_tile.cuh"

namespace hone::qr_op {

/// Offsets that come last become immediates. Any others take a register and a 64-bit sum each.
template <int kBytes>
__device__ __forceinline__ void warp_copy_async(u8* shared, const u8* global) {
  auto* const to = reinterpret_cast<uint4*>(shared) + lane_id();
  const auto* const from = reinterpret_cast<const uint4*>(global) + lane_id();
#pragma unroll
  for (int at = 0; at < kBytes / 16; at += 32) copy_async(to + at, from + at);
}

/// One warp makes T from `gram`, whose row j holds v_k' v_j for k below j and then tau_j. A lane
/// works out one row of T.
__device__ __forceinline__ void pack_triangle(u8* packed, float (&gram)[kSide][kSide]) {
  float row[kSide];
#pragma unroll
  for (int j = 0; j < kSide; ++j) {
    float sum = j == lane_id() ? -1 : 0;
#pragma unroll
    for (int k = 0; k < j; ++k) sum = fmaf(row[k], gram[j][k], sum);
    row[j] = -gram[j][j] * sum;
  }
  __syncwarp();
#pragma unroll
  for (int j = 0; j < kSide; ++j) gram[j][lane_id()] = row[j] * kPackedScale;
  __syncwarp();
  store_packed<2>(packed,
                  [&](int t, int s, int e) { return gram[tile_column(s)][tile_row(t, e)]; });
}

class PackedPanels {
 public:
  static constexpr int kNone = -1;

  __device__ __forceinline__ PackedPanels(u8* workspace, i64 matrix, int rows, int panels)
      : tile_rows_(tiles_for(rows)),
        start_(workspace + matrix * packed_panel_offset(panels, tile_rows_, PARTS)) {}

  __device__ __forceinline__ u8* triangle(int panel) const {
    return start(panel) + kPanelHeaderBytes;
  }
  __device__ __forceinline__ u8* tile(int panel, int level) const {
    return triangle(panel) + kTriangleBytes + (level - panel) * kTileBytes;
  }

  /// One warp calls this, each lane with the tau of own_column().
  __device__ __forceinline__ void write_header(int panel, bool is_wide, float tau) const {
    if (KEEPS_ROWS == 0) return;
    header(panel).tau[own_column()] = tau;
    if (lane_id() == 0) header(panel).is_wide = is_wide ? 1 : 0;
  }

  /// Whether a panel is wide, in a word that can arrive while other work goes on.
  struct Format {
    u32 word;

    __device__ __forceinline__ bool is_wide() const {
      return KEEPS_ROWS != 0 && __any_sync(kAllLanes, static_cast<int>(word)) != 0;
    }
  };

  __device__ __forceinline__ Format format(int panel) const {
    if (KEEPS_ROWS == 0 || panel == kNone) return {0};
    return {__ldcg(&header(panel).is_wide)};
  }

  /// Starts copying a panel to shared memory. Each warp needs just the rows that it holds.
  __device__ __forceinline__ void fetch(const Team& team, const Strip& strip, int panel) const {
#pragma unroll 1
    for (int held = 0; held < HELD; ++held) fetch_tile(team, strip, panel, held);
  }

  /// strip = H' strip, or H strip if kForward, for a narrow panel that is being fetched. As its
  /// tiles come free, this fetches `next`, unless that is kNone.
  template <bool kForward>
  __device__ __forceinline__ void apply(Team& team, Strip& strip, int panel, int next) const {
    Tile projection{};
    project<0>(projection, team, strip, panel);
    team.sum_tiles(projection, [&](int half, const Accumulator<kSide>& acc) {
      weigh<kForward>(team.shared, half, acc);
    });
    Split weights[2][2] = {};
#pragma unroll
    for (int i = 0; i < 4 * PARTS; ++i) {
      weights[i / 2 % 2][i % 2].fragments[i / 4][0] =
          team.shared.weights[i / 2 % 2][i % 2][i / 4][lane_id()];
    }
#pragma unroll
    for (int held = 0; held < HELD; ++held) {
      if (strip.reaches(held, panel)) {
        subtract_product<PARTS>(strip.tiles[held], team.stage(held).bytes(), weights);
      }
      __syncwarp();
      if (next != kNone) fetch_tile(team, strip, next, held);
    }
  }

  /// The same in fp32, for any panel. It takes one reflector at a time: applied as a block, their
  /// terms cancel, which costs rows of steeply falling size most of a digit.
  template <bool kForward>
  __device__ __forceinline__ void apply_wide(Team& team, Strip& strip, int panel, int next) const {
    const float taus = __ldcg(header(panel).tau + lane_id()) / (kPackedScale * kPackedScale);
    const bool is_narrow = !format(panel).is_wide();
    wait_for_copies<0>();
    __syncwarp();
#pragma unroll 1
    for (int held = 0; held < HELD; ++held) {
      if (is_narrow && strip.reaches(held, panel)) widen(team.stage(held).bytes());
    }
#pragma unroll 1
    for (int done = 0; done < kSide; ++done) {
      const int j = kForward ? kSide - 1 - done : done;
      reflect(team, strip, panel, j, __shfl_sync(kAllLanes, taus, j));
    }
    __syncwarp();
    if (next != kNone) fetch(team, strip, next);
  }

 private:
  __device__ __forceinline__ u8* start(int panel) const {
    return start_ + packed_panel_offset(panel, tile_rows_, PARTS);
  }
  __device__ __forceinline__ PanelHeader& header(int panel) const {
    return *reinterpret_cast<PanelHeader*>(start(panel));
  }

  /// strip -= tau v v' strip, for column j of the wide tiles in shared memory.
  __device__ __forceinline__ static void reflect(Team& team, Strip& strip, int panel, int j,
                                                 float tau) {
    const auto for_each_term = [&](auto visit) {
#pragma unroll
      for (int held = 0; held < HELD; ++held) {
        if (!strip.reaches(held, panel)) continue;
        float v[8];
        load_wide_column(v, team.stage(held).bytes(), j);
        for_each_element(
            [&](int t, int s, int e) { visit(strip.tiles[held].at(t, s, e), v[2 * t + e], s); });
      }
    };
    float dots[4] = {};
    for_each_term([&](float element, float v, int s) { dots[s] = fmaf(v, element, dots[s]); });
    const float own = tau * team.combine_rows(over_rows(dots, Add{}), Add{}).x;
    const float weights[4] = {from_slot(own, 0), from_slot(own, 1), from_slot(own, 2),
                              from_slot(own, 3)};
    for_each_term([&](float& element, float v, int s) { element = fmaf(-v, weights[s], element); });
  }

  __device__ __forceinline__ void fetch_tile(const Team& team, const Strip& strip, int panel,
                                             int held) const {
    if (strip.reaches(held, panel)) {
      warp_copy_async<kTileBytes>(team.stage(held).bytes(), tile(panel, strip.level(held)));
    }
    if (held == HELD - 1 && team.warp == WARPS - 1) {
      warp_copy_async<kTriangleBytes>(team.shared.triangle, triangle(panel));
    }
    commit_copies();
  }

  template <int kHeld>
  __device__ __forceinline__ static void project(Tile& projection, const Team& team,
                                                 const Strip& strip, int panel) {
    wait_for_copies<HELD - 1 - kHeld>();
    __syncwarp();
    if (strip.reaches(kHeld, panel)) {
      add_product<PARTS, false, 2>(projection.halves, team.stage(kHeld).bytes(),
                                   strip.tiles[kHeld].halves);
    }
    if constexpr (kHeld + 1 < HELD) project<kHeld + 1>(projection, team, strip, panel);
  }

  /// From half of V' strip to half of T' V' strip, or of T V' strip if kForward.
  template <bool kForward>
  __device__ __forceinline__ static void weigh(TeamShared& shared, int half,
                                               const Accumulator<kSide>& projection) {
    Accumulator<kSide> weighed = {};
    add_product<2, kForward, 1>(&weighed, shared.triangle, &projection, 1 / kPackedScale);
#pragma unroll
    for (int step = 0; step < 2; ++step) {
      const auto weights = Split::of(weighed, step, 1 / kPackedScale);
#pragma unroll
      for (int part = 0; part < PARTS; ++part) {
        shared.weights[half][step][part][lane_id()] = weights.fragments[part][0];
      }
    }
  }

  int tile_rows_;
  u8* start_;
};

}  // namespace hone::qr_op
