// Reads rows of x straight from global memory into tensor-core fragments, normalising on the way.
//
// A quad shares two rows. Of each 16 columns, lane q reads the 4 from 4q; see column_at().
#pragma once

#include "common/chunk_product.cuh"
#include "common/row_norm.cuh"
#include "trimul/tiles.cuh"

namespace hone::trimul_op {

/// One lane's share of one row.
template <int kDim>
class InputRow {
 public:
  static constexpr int kSteps = pieces(kDim, kStepDepth);

  InputRow() = default;
  __device__ __forceinline__ InputRow(const float* x, const Tile& tile, int half) {
    const float* row = x + tile.index(tile.j(half)) * kDim;
    vectors_ = reinterpret_cast<const float4*>(row) + lane_id() % 4;
    pivot_ = row[0];
  }

  /// Four deviations from the row's first element; zeros past its end.
  __device__ __forceinline__ float4 deviations(int step) const {
    const bool is_whole = (step + 1) * kStepDepth <= kDim;
    if (!is_whole && step * kStepDepth + lane_id() % 4 * 4 >= kDim) return {0, 0, 0, 0};
    const float4 v = load_once(vectors_ + 4 * step);
    return {v.x - pivot_, v.y - pivot_, v.z - pivot_, v.w - pivot_};
  }

 private:
  const float4* vectors_;
  float pivot_;
};

__device__ __forceinline__ void add_all(RowMoments& moments, float4 deviations) {
  moments.add(deviations.x);
  moments.add(deviations.y);
  moments.add(deviations.z);
  moments.add(deviations.w);
}

__device__ __forceinline__ void put_row(Fragment& fragment, int half, RowNorm norm, float4 d) {
  fragment.words[half] = pack<f16>(norm(d.x), norm(d.y));
  fragment.words[half + 2] = pack<f16>(norm(d.z), norm(d.w));
}

/// Reads x once and keeps the tile in registers: kDim / 4 of them in each thread.
template <int kDim>
struct HeldInput : HeldRows<InputRow<kDim>::kSteps> {
  __device__ __forceinline__ HeldInput(const float* x, const Tile& tile) {
    constexpr int kSteps = InputRow<kDim>::kSteps;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const InputRow<kDim> row(x, tile, half);
      float4 deviations[kSteps];
      RowMoments moments;
#pragma unroll
      for (int step = 0; step < kSteps; ++step) deviations[step] = row.deviations(step);
#pragma unroll
      for (int step = 0; step < kSteps; ++step) add_all(moments, deviations[step]);
      const RowNorm norm = RowNorm::of(moments, kDim, kEpsilon);
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        put_row(this->fragments[step], half, norm, deviations[step]);
      }
    }
  }
};

/// For rows too wide for that: keeps only their statistics, and reads them again, from L2, for
/// each chunk.
template <int kDim>
class RereadInput {
 public:
  static constexpr bool kHeld = false;

  __device__ __forceinline__ RereadInput(const float* x, const Tile& tile) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      rows_[half] = InputRow<kDim>(x, tile, half);
      RowMoments moments;
#pragma unroll 8
      for (int step = 0; step < kSteps; ++step) add_all(moments, rows_[half].deviations(step));
      norms_[half] = RowNorm::of(moments, kDim, kEpsilon);
    }
  }

  __device__ __forceinline__ const Fragment* slab(int index) {
#pragma unroll
    for (int step = 0; step < kStepsPerSlab; ++step) {
      const int step_in_row = index * kStepsPerSlab + step;
      if (step_in_row >= kSteps) break;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        put_row(fragments_[step], half, norms_[half], rows_[half].deviations(step_in_row));
      }
    }
    return fragments_;
  }

 private:
  static constexpr int kSteps = InputRow<kDim>::kSteps;

  InputRow<kDim> rows_[2];
  RowNorm norms_[2];
  Fragment fragments_[kStepsPerSlab];
};

template <int kDim, bool kHold>
__device__ __forceinline__ auto read_input(const float* x, const Tile& tile) {
  if constexpr (kHold) {
    return HeldInput<kDim>(x, tile);
  } else {
    return RereadInput<kDim>(x, tile);
  }
}

template <int kDim>
__device__ __forceinline__ void prefetch_input(const float* x, const Tile& tile) {
  if (!tile.exists) return;
  const int rows = min(kWarpRows, tile.n - tile.first_j);
  warp_prefetch(x + tile.index(tile.first_j) * kDim, rows * kDim * static_cast<int>(sizeof(float)));
}

}  // namespace hone::trimul_op
