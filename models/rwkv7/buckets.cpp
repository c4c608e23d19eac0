#include "models/rwkv7/buckets.hpp"

#include <algorithm>
#include <bit>

#include "core/fail.hpp"

namespace hone::rwkv7 {
namespace {

// Beyond these, the scratch memory would be too much to hold on to.
constexpr i64 kMostRows = 8192;
constexpr i64 kMostLogitRows = 1024;

/// Empty sequences cost little, so two sizes serve all passes of more than one.
constexpr i64 kFewSequences = 128;

i64 power_of_two_from(i64 count) {
  return static_cast<i64>(std::bit_ceil(static_cast<std::uint64_t>(count)));
}

/// A few rows cost little beside reading the weights. Past 256, at most a fifth is padding.
i64 padded_rows(i64 rows) {
  const i64 power = power_of_two_from(rows);
  return rows <= 64 ? std::max<i64>(power, 8) : round_up(rows, std::max<i64>(power / 8, 64));
}

/// A row of padding is dense, so the smallest passes, which skip most of the down projection, have
/// none.
i64 padded_decodes(i64 sequences) {
  if (sequences <= 4) return sequences;
  if (sequences > 128) return padded_rows(sequences);
  return round_up(sequences, std::max<i64>(power_of_two_from(sequences) / 4, 8));
}

}  // namespace

bool has_bucket(i64 sequences, i64 rows, Logits logits) {
  return rows <= kMostRows && (logits == Logits::all ? rows : sequences) <= kMostLogitRows;
}

Bucket bucket_for(i64 sequences, i64 rows, i64 slots, Logits logits) {
  if (!has_bucket(sequences, rows, logits)) return {sequences, rows, false};
  if (rows == sequences) {
    const i64 count = std::min(padded_decodes(sequences), slots);
    return {count, count, false};
  }
  // A lone prompt has a plan of its own, which divides each head among blocks.
  const i64 most = sequences == 1 ? 1 : sequences <= kFewSequences ? kFewSequences : kMostLogitRows;
  return {std::min({most, slots, padded_rows(rows)}), padded_rows(rows), true};
}

std::vector<Bucket> buckets_up_to(i64 max_tokens, i64 slots, Logits logits) {
  if (max_tokens < 1) reject("max_tokens must be at least 1, but is {}", max_tokens);
  if (!has_bucket(std::min(slots, max_tokens), max_tokens, logits)) {
    reject(
        "plans can be prepared for passes of up to {} tokens and {} rows of logits, and "
        "max_tokens={} allows more",
        kMostRows, kMostLogitRows, max_tokens);
  }
  std::vector<Bucket> buckets;
  for (i64 rows = 1; rows <= max_tokens; ++rows) {
    for (const i64 sequences : {i64{1}, i64{2}, kFewSequences + 1, rows}) {
      if (sequences > std::min(rows, slots)) continue;
      const Bucket bucket = bucket_for(sequences, rows, slots, logits);
      if (std::ranges::find(buckets, bucket) == buckets.end()) buckets.push_back(bucket);
    }
  }
  return buckets;
}

}  // namespace hone::rwkv7
