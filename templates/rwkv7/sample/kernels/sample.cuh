// Draws a token id from each row of logits, with no sort. A block takes one row, and a thread some
// of its columns.
//
// Top-k is a radix select. Top-p is rejection sampling: draw an id, and if those that outrank it
// already hold top_p of the mass, draw again from just those. A column is added up in the order of
// its ids, and columns are added as integers, so every config gives the same ids.
//
// Constants: THREADS; LOADS, that each thread has in flight.
#include "common/checks/random.cuh"
#include "rwkv7/sample/kernels/share_table.cuh"

namespace hone::rwkv7_op {

constexpr int kDigitBits = 10;
constexpr int kIdBits = 28;
constexpr u32 kIdMask = (1U << kIdBits) - 1;
static_assert(kSampleColumns == 1 << kDigitBits && (32 + kIdBits) % kDigitBits == 0);

/// Larger for a larger logit, and among equals for a smaller id. NaN outranks all.
__device__ __forceinline__ u64 rank_of(int id, float logit) {
  constexpr u32 kSign = 1U << 31;
  const u32 bits = logit == 0 ? 0 : __float_as_uint(logit);
  const u32 ordered = isnan(logit) ? ~0U : (bits & kSign) != 0 ? ~bits : bits | kSign;
  return u64{ordered} << kIdBits | (kIdMask - id);
}

class LogitRow {
 public:
  __device__ __forceinline__ LogitRow(const float* logits, int vocabulary)
      : logits_(logits), vocabulary_(vocabulary) {}

  __device__ __forceinline__ float operator[](int id) const { return logits_[id]; }
  __device__ __forceinline__ int columns() const { return min(vocabulary_, kSampleColumns); }
  __device__ __forceinline__ int ids_in(int column) const {
    return pieces(vocabulary_ - column, kSampleColumns);
  }

  /// Calls visit(rank, logit) for each of a column's ids in turn.
  template <class Visit>
  __device__ __forceinline__ void for_column(int column, Visit visit) const {
    int id = column;
#pragma unroll 1
    for (; id + (LOADS - 1) * kSampleColumns < vocabulary_; id += LOADS * kSampleColumns) {
      float loaded[LOADS];
#pragma unroll
      for (int i = 0; i < LOADS; ++i) loaded[i] = logits_[id + i * kSampleColumns];
#pragma unroll
      for (int i = 0; i < LOADS; ++i) visit(rank_of(id + i * kSampleColumns, loaded[i]), loaded[i]);
    }
#pragma unroll 1
    for (; id < vocabulary_; id += kSampleColumns) visit(rank_of(id, logits_[id]), logits_[id]);
  }

  template <class Visit>
  __device__ __forceinline__ void for_own_columns(Visit visit) const {
#pragma unroll 1
    for (int column = thread_id(); column < columns(); column += THREADS) for_column(column, visit);
  }

 private:
  const float* logits_;
  int vocabulary_;
};

__device__ __forceinline__ u64 highest_over_lanes(u64 rank) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) {
    const u64 other = __shfl_xor_sync(kAllLanes, rank, distance);
    rank = other > rank ? other : rank;
  }
  return rank;
}

__device__ __forceinline__ int likeliest_id(const LogitRow& row) {
  __shared__ u64 of_warps[THREADS / 32];
  u64 best = 0;
  row.for_own_columns([&](u64 rank, float) { best = rank > best ? rank : best; });
  best = highest_over_lanes(best);
  if (lane_id() == 0) of_warps[thread_id() / 32] = best;
  __syncthreads();
  best = highest_over_lanes(lane_id() < THREADS / 32 ? of_warps[lane_id()] : 0);
  return static_cast<int>(kIdMask - (best & kIdMask));
}

/// A rank that just `count` ids reach. It stops at the first digit that tells them from the rest.
__device__ __forceinline__ u64 rank_of_top(int count, const LogitRow& row, ShareTable& table) {
  __shared__ u32 histogram[kSampleColumns];
  constexpr int kLastDigit = kSampleColumns - 1;
  u64 prefix = 0;
  u64 above = count - 1;
#pragma unroll 1
  for (int shift = 32 + kIdBits - kDigitBits;; shift -= kDigitBits) {
    for (int bin = thread_id(); bin < kSampleColumns; bin += THREADS) histogram[bin] = 0;
    __syncthreads();
    row.for_own_columns([&](u64 rank, float) {
      if (rank >> shift >> kDigitBits == prefix)
        atomicAdd(&histogram[kLastDigit - (rank >> shift & kLastDigit)], 1U);
    });
    table.fill(kSampleColumns, [&](int bin) { return u64{histogram[bin]}; });
    const ShareTable::Place place = table.find(above);
    prefix = prefix << kDigitBits | (kLastDigit - place.index);
    above = place.offset;
    if (above + 1 == table[place.index] || shift == 0) return prefix << shift;
  }
}

/// The row's softmax at a temperature, in which the likeliest id weighs 1.
class Softmax {
 public:
  __device__ __forceinline__ Softmax(const LogitRow& row, float largest, float temperature,
                                     ShareTable& table)
      : row_(row),
        largest_(largest),
        gain_(fminf(fmaxf(1.44269504F / temperature, 0x1p-126F), 0x1p127F)),
        table_(table) {}

  /// Keeps the ids of at least this rank for the next draw, and returns their mass.
  __device__ __forceinline__ u64 keep(u64 least_rank) {
    least_rank_ = least_rank;
    return mass_ = table_.fill(row_.columns(), [&](int column) {
      float sum = 0;
      row_.for_column(column, [&](u64 rank, float logit) { sum += weight(rank, logit); });
      return as_share(sum);
    });
  }

  /// Once after each keep().
  __device__ __forceinline__ int draw(u64 key) {
    const int column = table_.find(below(mass_, random_bits(static_cast<i64>(key), 0))).index;
    const u64 mass = table_.fill(row_.ids_in(column), [&](int index) {
      const int id = column + index * kSampleColumns;
      return as_share(weight(rank_of(id, row_[id]), row_[id]));
    });
    const u64 offset = below(mass, random_bits(static_cast<i64>(key), 1));
    return column + table_.find(offset).index * kSampleColumns;
  }

 private:
  __device__ __forceinline__ float weight(u64 rank, float logit) const {
    return rank >= least_rank_ ? fast_exp2((logit - largest_) * gain_) : 0;
  }

  /// It rounds up, so a column with a share has an id with one.
  __device__ __forceinline__ static u64 as_share(float weight) {
    return static_cast<u64>(ceilf(weight * 0x1p32F));
  }

  /// Uniform, and less than `end`.
  __device__ __forceinline__ static u64 below(u64 end, u64 bits) {
    const double fraction = static_cast<double>(bits >> 11) * 0x1p-53;
    const auto drawn = static_cast<u64>(fraction * static_cast<double>(end));
    return drawn < end ? drawn : end - 1;
  }

  const LogitRow& row_;
  float largest_;
  float gain_;
  ShareTable& table_;
  u64 least_rank_ = 0;
  u64 mass_ = 0;
};

/// A row with a NaN, or whose largest logit is infinite, gives -1. With `is_stop` and `slots`, a
/// row that draws a stop id loses its slot, so that later passes leave its state alone.
extern "C" __global__ void __launch_bounds__(THREADS)
    rwkv7_sample(i64* ids, const float* logits, const i64* seeds, const u8* is_stop, int* slots,
                 float temperature, int top_k, float top_p, i64 position, int vocabulary) {
  __shared__ ShareTable::Shared shared;
  ShareTable table(shared);
  const LogitRow row(logits + i64{blockIdx.x} * vocabulary, vocabulary);
  int id = likeliest_id(row);
  const float largest = row[id];
  if (!isfinite(largest)) {
    id = -1;
  } else if (temperature > 0 && top_k != 1) {
    Softmax softmax(row, largest, temperature, table);
    const u64 whole =
        softmax.keep(top_k > 0 && top_k < vocabulary ? rank_of_top(top_k, row, table) : 0);
    const double nucleus = top_p * static_cast<double>(whole);
    u64 key = random_bits(seeds[blockIdx.x], position);
#pragma unroll 1
    while (true) {
      id = softmax.draw(key);
      if (top_p >= 1) break;
      const u64 above = softmax.keep(rank_of(id, row[id]) + 1);
      if (above == 0 || static_cast<double>(above) < nucleus) break;
      key = random_bits(static_cast<i64>(key), 2);
    }
  }
  if (thread_id() != 0) return;
  ids[blockIdx.x] = id;
  if (id >= 0 && is_stop != nullptr && slots != nullptr && is_stop[id] != 0) slots[blockIdx.x] = -1;
}

}  // namespace hone::rwkv7_op
