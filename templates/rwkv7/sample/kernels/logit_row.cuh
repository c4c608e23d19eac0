// A row of logits, and the passes over it. A thread takes some of its columns.
//
// Constants: THREADS; LOADS, that each thread has in flight.
#pragma once

#include "common/tile/reduce.cuh"
#include "rwkv7/sample/kernels/layout.hpp"

namespace hone::rwkv7_op {

constexpr int kIdBits = 28;
constexpr int kLastId = (1 << kIdBits) - 1;
constexpr u32 kSign = 1U << 31;

__device__ __forceinline__ float infinity() { return __uint_as_float(0x7F800000U); }

/// Larger for a larger logit, and among equals for a smaller id.
__device__ __forceinline__ u64 rank_of(int id, float logit) {
  const u32 bits = logit == 0 ? 0 : __float_as_uint(logit);
  return u64{(bits & kSign) != 0 ? ~bits : bits | kSign} << kIdBits | (kLastId - id);
}

/// The ids that rank at least as high as one with this logit and id.
struct Cutoff {
  float logit = -infinity();
  int id = kLastId;

  __device__ __forceinline__ static Cutoff at_rank(u64 rank) {
    const auto ordered = static_cast<u32>(rank >> kIdBits);
    const float logit = __uint_as_float((ordered & kSign) != 0 ? ordered ^ kSign : ~ordered);
    return isnan(logit) ? Cutoff{} : Cutoff{logit, kLastId - static_cast<int>(rank & kLastId)};
  }

  __device__ __forceinline__ bool admits(int other_id, float other) const {
    return other_id <= id ? other >= logit : other > logit;
  }
};

class LogitRow {
 public:
  struct Shared {
    float of_columns[kSampleColumns];
    float of_warps[THREADS / 32];
  };

  /// The whole block calls this. It notes each column's largest logit, so that later passes can
  /// skip most columns.
  __device__ __forceinline__ LogitRow(const float* logits, int vocabulary, Shared& shared)
      : logits_(logits), vocabulary_(vocabulary), shared_(shared) {
    float own = -infinity();
    for_own_columns([&](int column) {
      float largest = -infinity();
      bool has_nan = false;
      for_ids(column, [&](int, float logit) {
        largest = fmaxf(largest, logit);
        has_nan |= isnan(logit);
      });
      own = fmaxf(own, shared.of_columns[column] = has_nan ? infinity() : largest);
    });
    own = max_over_lanes(own);
    if (lane_id() == 0) shared.of_warps[thread_id() / 32] = own;
    __syncthreads();
    largest_ = max_over_lanes(shared.of_warps[lane_id() % (THREADS / 32)]);
  }

  /// A NaN counts as infinity.
  __device__ __forceinline__ float largest() const { return largest_; }
  __device__ __forceinline__ float largest_in(int column) const {
    return shared_.of_columns[column];
  }

  __device__ __forceinline__ float operator[](int id) const { return logits_[id]; }
  __device__ __forceinline__ int columns() const { return min(vocabulary_, kSampleColumns); }
  __device__ __forceinline__ int ids_in(int column) const {
    return pieces(vocabulary_ - column, kSampleColumns);
  }

  template <class Visit>
  __device__ __forceinline__ void for_own_columns(Visit visit) const {
#pragma unroll 1
    for (int column = thread_id(); column < columns(); column += THREADS) visit(column);
  }

  /// Calls visit(id, logit) for each of a column's ids in turn, unless all its logits are under
  /// `least`.
  template <class Visit>
  __device__ __forceinline__ void for_column(int column, float least, Visit visit) const {
    if (largest_in(column) >= least) for_ids(column, visit);
  }

  /// The same for the thread's ids whose logits are at least that.
  template <class Visit>
  __device__ __forceinline__ void for_own_ids(float least, Visit visit) const {
    for_own_columns([&](int column) {
      for_column(column, least, [&](int id, float logit) {
        if (logit >= least) visit(id, logit);
      });
    });
  }

 private:
  template <class Visit>
  __device__ __forceinline__ void for_ids(int column, Visit visit) const {
    int id = column;
#pragma unroll 1
    for (; id + (LOADS - 1) * kSampleColumns < vocabulary_; id += LOADS * kSampleColumns) {
      float loaded[LOADS];
#pragma unroll
      for (int i = 0; i < LOADS; ++i) loaded[i] = logits_[id + i * kSampleColumns];
#pragma unroll
      for (int i = 0; i < LOADS; ++i) visit(id + i * kSampleColumns, loaded[i]);
    }
#pragma unroll 1
    for (; id < vocabulary_; id += kSampleColumns) visit(id, logits_[id]);
  }

  const float* logits_;
  int vocabulary_;
  Shared& shared_;
  float largest_;
};

}  // namespace hone::rwkv7_op
