#pragma once

#include "models/rwkv7/buckets.hpp"

namespace hone::rwkv7 {

constexpr std::string_view kModelOp = "rwkv7.model";

/// A bucket's plan for one state, and the padding of batches up to its counts. Scratch memory holds
/// the workspace, then the logits, then the tables: tokens, starts and slots.
class BucketPass {
 public:
  BucketPass(const Model& model, State& state, const Bucket& bucket, const ServeOptions& options);

  i64 scratch_bytes() const { return scratch_bytes_of(bucket_, held_workspace_bytes()); }

  /// The batch is valid and fits the bucket. It may have no sequences, and then needs no `out`.
  void run(float* out, const ServedBatch& batch) const;

 private:
  struct Tables {
    const void* tokens;
    const void* starts;
    const void* slots;
  };

  std::vector<FieldValue> shape_of(const Bucket& bucket) const;
  i64 held_workspace_bytes() const;
  i64 logit_bytes(i64 sequences, i64 rows) const;
  i64 scratch_bytes_of(const Bucket& bucket, i64 workspace_bytes) const;
  i64 grown_scratch_bytes() const;
  Tables place_tables(char* memory, const ServedBatch& batch, i64 rows) const;

  const Model* model_;
  State* state_;
  Bucket bucket_;
  Logits logits_;
  Stream stream_;
  Prepared prepared_;
};

}  // namespace hone::rwkv7
