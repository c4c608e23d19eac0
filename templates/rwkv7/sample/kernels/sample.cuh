// Draws a token id from each row of logits, with no sort. A block takes one row, and a thread some
// of its columns.
//
// Top-k is a radix select. Top-p is rejection sampling: draw an id, and if those that outrank it
// already hold top_p of the mass, draw again from just those. A column is added up in the order of
// its ids, and columns are added as integers, so every config gives the same ids.
//
// Constants: THREADS; LOADS, that each thread has in flight.
#include "common/checks/random.cuh"
#include "rwkv7/sample/kernels/logit_row.cuh"
#include "rwkv7/sample/kernels/share_table.cuh"

namespace hone::rwkv7_op {

constexpr int kDigitBits = 10;
static_assert(kSampleColumns == 1 << kDigitBits && (32 + kIdBits) % kDigitBits == 0);

__device__ __forceinline__ int likeliest_id(const LogitRow& row) {
  __shared__ int first;
  if (thread_id() == 0) first = kLastId;
  __syncthreads();
  int own = kLastId;
  row.for_own_ids(row.largest(), [&](int id, float) { own = min(own, id); });
  if (own != kLastId) atomicMin(&first, own);
  __syncthreads();
  return first;
}

/// What just `count` candidates reach. It stops at the first digit that tells them from the rest.
/// for_own(visit) calls visit(id, logit) for each of the thread's candidates.
template <class ForOwn>
__device__ __forceinline__ Cutoff select_top(int count, ShareTable& table, u32* histogram,
                                             ForOwn for_own) {
  constexpr int kLastDigit = kSampleColumns - 1;
  u64 prefix = 0;
  u64 above = count - 1;
#pragma unroll 1
  for (int shift = 32 + kIdBits - kDigitBits;; shift -= kDigitBits) {
    for (int bin = thread_id(); bin < kSampleColumns; bin += THREADS) histogram[bin] = 0;
    __syncthreads();
    for_own([&](int id, float logit) {
      const u64 digits = rank_of(id, logit) >> shift;
      if (digits >> kDigitBits == prefix)
        atomicAdd(&histogram[kLastDigit - (digits & kLastDigit)], 1U);
    });
    table.fill(kSampleColumns, [&](int bin) { return u64{histogram[bin]}; });
    const ShareTable::Place place = table.find(above);
    prefix = prefix << kDigitBits | (kLastDigit - place.index);
    above = place.offset;
    if (above + 1 == table[place.index] || shift == 0) return Cutoff::at_rank(prefix << shift);
  }
}

/// A logit that `count` columns reach rules out most ids at little cost.
__device__ __forceinline__ Cutoff top_ids(int count, const LogitRow& row, ShareTable& table) {
  __shared__ u32 histogram[kSampleColumns];
  const auto for_columns = [&](auto visit) {
    row.for_own_columns([&](int column) { visit(column, row.largest_in(column)); });
  };
  const Cutoff rough =
      count <= row.columns() ? select_top(count, table, histogram, for_columns) : Cutoff{};
  const Cutoff fine =
      select_top(count, table, histogram, [&](auto visit) { row.for_own_ids(rough.logit, visit); });
  // That tells them only from the other candidates.
  return fine.logit < rough.logit ? Cutoff{rough.logit} : fine;
}

/// The row's softmax at a temperature, in which the likeliest id weighs 1.
class Softmax {
 public:
  __device__ __forceinline__ Softmax(const LogitRow& row, float temperature, ShareTable& table)
      : row_(row),
        gain_(fminf(fmaxf(1.44269504F / temperature, 0x1p-126F), 0x1p127F)),
        table_(table) {}

  /// Keeps the ids that this admits for the next draw, and returns their mass.
  __device__ __forceinline__ u64 keep(Cutoff cutoff) {
    cutoff_ = cutoff;
    return mass_ = table_.fill(row_.columns(), [&](int column) {
      float sum = 0;
      row_.for_column(column, cutoff.logit, [&](int id, float logit) { sum += weight(id, logit); });
      return as_share(sum);
    });
  }

  /// Once after each keep().
  __device__ __forceinline__ int draw(u64 key) {
    const int column = table_.find(below(mass_, random_bits(static_cast<i64>(key), 0))).index;
    const u64 mass = table_.fill(row_.ids_in(column), [&](int index) {
      const int id = column + index * kSampleColumns;
      return as_share(weight(id, row_[id]));
    });
    const u64 offset = below(mass, random_bits(static_cast<i64>(key), 1));
    return column + table_.find(offset).index * kSampleColumns;
  }

 private:
  __device__ __forceinline__ float weight(int id, float logit) const {
    const float share = fast_exp2((logit - row_.largest()) * gain_);
    return cutoff_.admits(id, logit) ? share : 0;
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
  float gain_;
  ShareTable& table_;
  Cutoff cutoff_;
  u64 mass_ = 0;
};

/// A row with a NaN, or whose largest logit is infinite, gives -1. With `is_stop` and `slots`, a
/// row that draws a stop id loses its slot, so that later passes leave its state alone.
extern "C" __global__ void __launch_bounds__(THREADS)
    rwkv7_sample(i64* ids, const float* logits, const i64* seeds, const u8* is_stop, int* slots,
                 float temperature, int top_k, float top_p, i64 position, int vocabulary) {
  __shared__ ShareTable::Shared shared;
  __shared__ LogitRow::Shared maxima;
  ShareTable table(shared);
  const LogitRow row(logits + i64{blockIdx.x} * vocabulary, vocabulary, maxima);
  int id = -1;
  if (isfinite(row.largest()) && (temperature <= 0 || top_k == 1)) {
    id = likeliest_id(row);
  } else if (isfinite(row.largest())) {
    Softmax softmax(row, temperature, table);
    const u64 whole =
        softmax.keep(top_k > 0 && top_k < vocabulary ? top_ids(top_k, row, table) : Cutoff{});
    const double nucleus = top_p * static_cast<double>(whole);
    u64 key = random_bits(seeds[blockIdx.x], position);
#pragma unroll 1
    while (true) {
      id = softmax.draw(key);
      if (top_p >= 1) break;
      const u64 above = softmax.keep({row[id], id - 1});
      if (above == 0 || static_cast<double>(above) < nucleus) break;
      key = random_bits(static_cast<i64>(key), 2);
    }
  }
  if (thread_id() != 0) return;
  ids[blockIdx.x] = id;
  if (id >= 0 && is_stop != nullptr && slots != nullptr && is_stop[id] != 0) slots[blockIdx.x] = -1;
}

}  // namespace hone::rwkv7_op
