// The warps that hold one strip between them: WARPS in each of CLUSTER blocks. This is their shared
// memory, and the sums over all of them.
//
// A sum takes one barrier within each block. The blocks then send their parts to each other, into
// two inboxes in turn: a block sends sum i + 2 only when it has all of sum i + 1, which no block
// sends before it has read sum i.
#pragma once

#include "common/pipeline/ring.cuh"
#include "qr/kernels/staged_tile.cuh"

namespace hone::qr_op {

constexpr int kTeamWarps = WARPS * CLUSTER;
constexpr int kTileBytes = packed_tile_bytes(PARTS);
constexpr int kTileVectors = kSide * kSide / 4;

struct TeamShared {
  StagedTile stages[WARPS][HELD];  ///< While panels are applied, these hold V.
  u8 triangle[kTriangleBytes];
  float4 partial_tiles[WARPS][kTileVectors];
  union {
    Fragment weights[2][2][2][32];  ///< By half, step, part and lane.
    float gram[kSide][kSide];
  };
  float4 inboxes[2][CLUSTER > 1 ? (CLUSTER - 1) * kTileVectors : 1];
  float partial_rows[2][WARPS][32];
  float pivot_rows[2][32];
  StageBarriers<2> inbox_is_full;
  u32 panels_ready;
};
static_assert(sizeof(TeamShared) == team_shared_bytes(HELD, WARPS, CLUSTER));

struct Add {
  __device__ __forceinline__ float operator()(float a, float b) const { return a + b; }
};

/// Sizes and counts alike are ordered as their bits are.
struct LargerBits {
  __device__ __forceinline__ float operator()(float a, float b) const {
    return __uint_as_float(max(__float_as_uint(a), __float_as_uint(b)));
  }
};

/// In sums over columns, each lane stands for one.
__device__ __forceinline__ int own_column() { return tile_column(lane_id() & 3); }

__device__ __forceinline__ float from_slot(float value, int s) {
  return __shfl_sync(kAllLanes, value, s, 4);
}

/// From a value for each of a lane's four columns to the warp's total for own_column().
template <class Combine>
__device__ __forceinline__ float over_rows(const float (&slots)[4], Combine combine) {
  const auto trade = [&](float low, float high, int distance) {
    const bool keeps_high = (lane_id() & distance) != 0;
    return combine(keeps_high ? high : low,
                   __shfl_xor_sync(kAllLanes, keeps_high ? low : high, distance));
  };
  const float even = trade(slots[0], slots[2], 2);
  const float odd = trade(slots[1], slots[3], 2);
  return trade(even, odd, 1);
}

class Team {
 public:
  TeamShared& shared = *reinterpret_cast<TeamShared*>(dynamic_shared());
  const int warp = WARPS > 1 ? warp_id() : 0;
  const int rank = CLUSTER > 1 ? cluster_rank() : 0;

  __device__ __forceinline__ Team() {
    if constexpr (CLUSTER > 1) {
      if (thread_id() < 2) shared.inbox_is_full.of_stage[thread_id()].init(1);
      sync_cluster();
    }
  }

  /// This warp's place in the team. Neighbouring places are in different blocks.
  __device__ __forceinline__ int place() const { return warp * CLUSTER + rank; }
  __device__ __forceinline__ bool leads() const { return rank == 0 && thread_id() == 0; }

  __device__ __forceinline__ StagedTile& stage(int held) const { return shared.stages[warp][held]; }

  /// The first warp may leave a row here, by lane, which comes back with the next combine_rows().
  __device__ __forceinline__ float* pivot_row() const { return shared.pivot_rows[iteration_ % 2]; }

  /// For each lane: the values of that lane in all warps combined, and its part of the pivot row.
  /// Every warp gets the same bits.
  template <class Combine>
  __device__ __forceinline__ float2 combine_rows(float value, Combine combine) {
    const int lane = lane_id();
    auto& rows = shared.partial_rows[iteration_ % 2];
    if constexpr (WARPS > 1) rows[warp][lane] = value;
    __syncthreads();
    if constexpr (WARPS > 1) value = tree<0, WARPS>([&](int w) { return rows[w][lane]; }, combine);
    float2 result{value, pivot_row()[lane]};
    if constexpr (CLUSTER > 1) {
      float2* const slots = reinterpret_cast<float2*>(inbox()) + lane;
#pragma unroll
      for (int first = 0; first < CLUSTER; first += WARPS) {
        const int to = first + warp;
        if (to < CLUSTER) send_to_block(to, slots[32 * rank], result, inbox_is_full());
      }
      receive(CLUSTER * 32 * sizeof(float2));
      result = {tree<0, CLUSTER>([&](int from) { return slots[32 * from].x; }, combine),
                slots[0].y};
    }
    ++iteration_;
    return result;
  }

  /// Whether any warp says yes. All lanes of a warp say the same.
  __device__ __forceinline__ bool any(bool says_yes) {
    if constexpr (kTeamWarps > 1) says_yes = combine_rows(says_yes ? 1 : 0, Add{}).x > 0;
    // Only a vote tells the compiler that the lanes agree.
    return __any_sync(kAllLanes, says_yes ? 1 : 0) != 0;
  }

  /// Sums a tile over all warps. In each block one warp calls use(half, sums) for each half, and
  /// all wait for that.
  template <class Use>
  __device__ __forceinline__ void sum_tiles(const Tile& tile, Use use) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      shared.partial_tiles[warp][32 * i + lane_id()] = as_vector(tile.halves[i / 4][i % 4]);
    }
    __syncthreads();
#pragma unroll 1
    for (int half = warp; half < 2; half += WARPS) {
      Accumulator<kSide> sums;
      sum_half(sums, 128 * half + lane_id());
      use(half, sums);
    }
    ++iteration_;
    __syncthreads();
  }

 private:
  template <int kFirst, int kCount, class Term, class Combine>
  __device__ __forceinline__ static auto tree(Term term, Combine combine) {
    if constexpr (kCount == 1) {
      return term(kFirst);
    } else {
      return combine(tree<kFirst, kCount / 2>(term, combine),
                     tree<kFirst + kCount / 2, kCount - kCount / 2>(term, combine));
    }
  }

  __device__ __forceinline__ static float4 as_vector(const float (&four)[4]) {
    return {four[0], four[1], four[2], four[3]};
  }

  __device__ __forceinline__ void sum_half(Accumulator<kSide>& sums, int first) {
    static_assert(CLUSTER == 1 || WARPS >= 2, "both halves are sent before either is awaited");
    const auto add = [](float4 a, float4 b) -> float4 {
      return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
    };
    const auto slot = [&](int distance, int t) -> float4& {
      return inbox()[(distance - 1) * kTileVectors + first + 32 * t];
    };
    float4 totals[4];
#pragma unroll
    for (int t = 0; t < 4; ++t) {
      totals[t] =
          tree<0, WARPS>([&](int w) { return shared.partial_tiles[w][first + 32 * t]; }, add);
    }
    if constexpr (CLUSTER > 1) {
#pragma unroll 1
      for (int distance = 1; distance < CLUSTER; ++distance) {
        const int to = rank + distance - (rank + distance < CLUSTER ? 0 : CLUSTER);
#pragma unroll
        for (int t = 0; t < 4; ++t)
          send_to_block(to, slot(distance, t), totals[t], inbox_is_full());
      }
      receive((CLUSTER - 1) * kTileVectors * sizeof(float4));
#pragma unroll 3
      for (int distance = 1; distance < CLUSTER; ++distance) {
#pragma unroll
        for (int t = 0; t < 4; ++t) totals[t] = add(totals[t], slot(distance, t));
      }
    }
    memcpy(sums, totals, sizeof totals);
  }

  __device__ __forceinline__ float4* inbox() const { return shared.inboxes[iteration_ % 2]; }
  __device__ __forceinline__ Mbarrier& inbox_is_full() const {
    return shared.inbox_is_full[iteration_];
  }

  __device__ __forceinline__ void receive(int bytes) const {
    if (thread_id() == 0) inbox_is_full().arrive_expecting(bytes);
    shared.inbox_is_full.wait(iteration_);
  }

  u32 iteration_ = 0;
};

}  // namespace hone::qr_op
