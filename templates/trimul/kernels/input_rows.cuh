// Reads rows of x straight from global memory into tensor-core fragments, normalising on the way.
//
// A quad shares two rows, and each of its lanes reads one run of each span; see column_at().
#pragma once

#include "common/tile/row_norm.cuh"
#include "trimul/kernels/chunk_product.cuh"
#include "trimul/kernels/tile_walk.cuh"

namespace hone::trimul_op {

constexpr int kSpans = pieces(DIM, kSpan);
constexpr int kSpanSteps = kSpan / kStepK;

/// Whether this lane's run of a span is inside the row.
__device__ __forceinline__ bool has_run(int span) {
  return (span + 1) * kSpan <= DIM || span * kSpan + lane_id() % 4 * kRun < DIM;
}

/// One lane's share of one row, in global memory.
struct RowInMemory {
  const Run* runs;

  RowInMemory() = default;
  __device__ __forceinline__ RowInMemory(const Activation* x, const Tile& tile, int half)
      : runs(reinterpret_cast<const Run*>(x + tile.index(tile.j(half)) * DIM) + lane_id() % 4) {}

  __device__ __forceinline__ Run run(int span) const {
    return has_run(span) ? load_once(runs + 4 * span) : Run{};
  }
};

/// The same in registers.
struct LoadedRow {
  Run runs[kSpans];

  LoadedRow() = default;
  __device__ __forceinline__ explicit LoadedRow(const RowInMemory& row) {
#pragma unroll
    for (int span = 0; span < kSpans; ++span) runs[span] = row.run(span);
  }

  __device__ __forceinline__ Run run(int span) const { return runs[span]; }
};

/// The layer norm of a row, without its weight and bias.
class InputNorm {
 public:
  InputNorm() = default;

  template <int kUnroll, class Row>
  __device__ __forceinline__ void measure(const Row& row, float epsilon) {
    pivot_ = __shfl_sync(kAllLanes, row.run(0)(0), lane_id() / 4 * 4);
    const auto for_each = [&](auto visit) {
#pragma unroll kUnroll
      for (int span = 0; span < kSpans; ++span) {
        const Run run = row.run(span);
#pragma unroll
        for (int i = 0; i < kRun; ++i) {
          if (has_run(span)) visit(run(i) - pivot_);
        }
      }
    };
    norm_ = RowNorm::of<PARTS>(for_each, DIM, epsilon);
  }

  /// Puts a span's run into the fragments from `first_step` on.
  template <class Rows>
  __device__ __forceinline__ void put(Rows& rows, int first_step, int half, int span,
                                      const Run& run) const {
    const auto normed = [&](int i) { return has_run(span) ? norm_(run(i) - pivot_) : 0; };
#pragma unroll
    for (int pair = 0; pair < kRun / 2; ++pair)
      rows.put(first_step + pair / 2, pair % 2 * 2 + half,
               {normed(2 * pair), normed(2 * pair + 1)});
  }

 private:
  float pivot_;
  RowNorm norm_;
};

/// Reads x once and keeps the tile in registers: DIM / 4 of them in each thread for each part.
struct HeldInput : HeldRows<kSpans * kSpanSteps, PARTS> {
  HeldInput() = default;
  __device__ __forceinline__ HeldInput(const Activation* x, const Tile& tile, float epsilon) {
#pragma unroll
    for (int half = 0; half < 2; ++half) take(half, LoadedRow({x, tile, half}), epsilon);
  }

  __device__ __forceinline__ void take(int half, const LoadedRow& row, float epsilon) {
    InputNorm norm;
    norm.measure<kSpans>(row, epsilon);
#pragma unroll
    for (int span = 0; span < kSpans; ++span)
      norm.put(*this, span * kSpanSteps, half, span, row.run(span));
  }
};

/// For rows too wide for that: keeps only their statistics, and reads them again, from L2, for
/// each chunk.
class RereadInput {
 public:
  static constexpr bool kHeld = false;

  __device__ __forceinline__ RereadInput(const Activation* x, const Tile& tile, float epsilon) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      rows_[half] = RowInMemory(x, tile, half);
      norms_[half].measure<8>(rows_[half], epsilon);
    }
  }

  __device__ __forceinline__ const Fragment* k_tile(int part, int index) {
#pragma unroll
    for (int step = 0; step < kStepsPerKTile; step += kSpanSteps) {
      const int span = (index * kStepsPerKTile + step) / kSpanSteps;
      if (span >= kSpans) break;
#pragma unroll
      for (int half = 0; half < 2; ++half)
        norms_[half].put(k_tile_, step, half, span, rows_[half].run(span));
    }
    return k_tile_.k_tile(part, 0);
  }

 private:
  RowInMemory rows_[2];
  InputNorm norms_[2];
  HeldRows<kStepsPerKTile, PARTS> k_tile_;
};

/// Gives a warpgroup's tiles of x, normalised, in the order of its passes.
template <Input kInput, int kWarpgroups>
class InputReader {
 public:
  __device__ __forceinline__ InputReader(const Activation* x, const TileWalk<kWarpgroups>& walk,
                                         float epsilon)
      : x_(x), walk_(walk), epsilon_(epsilon) {
    if constexpr (kInput == Input::ahead) load(0);
  }

  __device__ __forceinline__ auto read(int pass) {
    if constexpr (kInput == Input::reread) {
      return RereadInput(x_, walk_.tile(pass), epsilon_);
    } else if constexpr (kInput == Input::hold) {
      return HeldInput(x_, walk_.tile(pass), epsilon_);
    } else {
      HeldInput rows;
#pragma unroll
      for (int half = 0; half < 2; ++half) rows.take(half, coming_[half], epsilon_);
      load(pass + 1);
      return rows;
    }
  }

 private:
  __device__ __forceinline__ void load(int pass) {
#pragma unroll
    for (int half = 0; half < 2; ++half) coming_[half] = LoadedRow({x_, walk_.tile(pass), half});
  }

  const Activation* x_;
  const TileWalk<kWarpgroups>& walk_;
  float epsilon_;
  LoadedRow coming_[2];
};

__device__ __forceinline__ void prefetch_input(const Activation* x, const Tile& tile) {
  const int rows = min(kWarpRows, tile.window.columns - tile.first_j);
  if (!tile.exists || rows <= 0) return;
  warp_prefetch(x + tile.index(tile.first_j) * DIM, rows * DIM * int{sizeof(Activation)});
}

}  // namespace hone::trimul_op
