// The few sizes of pass that all the others are padded up to.
#pragma once

#include <vector>

#include "hone/rwkv7_model.hpp"

namespace hone::rwkv7 {

struct Bucket {
  i64 sequences;
  i64 rows;
  /// Its plan reads the true counts on the device. Otherwise only whole sequences can be padding.
  bool is_ragged;

  bool operator==(const Bucket&) const = default;
};

/// For `rows` tokens in all, and a state that has a slot for each sequence. A pass that has no
/// bucket gets its own counts.
Bucket bucket_for(i64 sequences, i64 rows, i64 slots, Logits logits);

/// Those of all the passes of at most `max_tokens`. Throws if some of the passes have none.
std::vector<Bucket> buckets_up_to(i64 max_tokens, i64 slots, Logits logits);

}  // namespace hone::rwkv7
