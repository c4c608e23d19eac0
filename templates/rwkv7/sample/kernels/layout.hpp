// What the sampler's plan, kernel and check must agree on.
#pragma once

namespace hone::rwkv7_op {

/// An id belongs to the column `id % kSampleColumns`. A draw picks a column, and then one of its
/// ids.
constexpr int kSampleColumns = 1024;
constexpr int kLargestVocabulary = kSampleColumns * kSampleColumns;

/// What the tuner samples with.
constexpr int kTunedTopK = 40;
constexpr float kTunedTopP = 0.9F;

}  // namespace hone::rwkv7_op
