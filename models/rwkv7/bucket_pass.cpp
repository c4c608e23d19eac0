#include "models/rwkv7/bucket_pass.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "api/runtime_of.hpp"
#include "core/fail.hpp"
#include "hone/catalog.hpp"
#include "models/rwkv7/scratch_pool.hpp"
#include "templates/rwkv7/model/kernels/layout.hpp"

namespace hone::rwkv7 {
namespace {

i64 aligned(i64 bytes) { return round_up(bytes, Plan::kWorkspaceAlignment); }

i64 table_bytes(const Bucket& bucket) { return 8 * (bucket.rows + bucket.sequences); }

}  // namespace

BucketPass::BucketPass(const Model& model, State& state, const Bucket& bucket,
                       const ServeOptions& options)
    : model_(&model),
      state_(&state),
      bucket_(bucket),
      logits_(options.logits),
      stream_(options.stream),
      prepared_(options.prepare ? options.prepare(kModelOp, shape_of(bucket))
                                : model.dispatcher_.prepare(kModelOp, shape_of(bucket))) {}

std::vector<FieldValue> BucketPass::shape_of(const Bucket& bucket) const {
  std::vector<FieldValue> fields = model_->shape(bucket.sequences, bucket.rows, *state_, logits_);
  if (!bucket.is_ragged) return fields;
  // A problem is ragged only if some tokens are missing.
  const i64 tokens = bucket.rows / bucket.sequences + 1;
  std::ranges::find(fields, "tokens", &FieldValue::name)->value = tokens;
  std::ranges::find(fields, "missing", &FieldValue::name)->value =
      bucket.sequences * tokens - bucket.rows;
  return fields;
}

/// A pass too large for any bucket borrows its workspace.
i64 BucketPass::held_workspace_bytes() const {
  return has_bucket(bucket_.sequences, bucket_.rows, logits_)
             ? aligned(static_cast<i64>(prepared_.workspace_bytes()))
             : 0;
}

i64 BucketPass::logit_bytes(i64 sequences, i64 rows) const {
  return (logits_ == Logits::all ? rows : sequences) * model_->sizes().vocabulary * 4;
}

i64 BucketPass::scratch_bytes_of(const Bucket& bucket, i64 workspace_bytes) const {
  if (!has_bucket(bucket.sequences, bucket.rows, logits_)) return table_bytes(bucket);
  return workspace_bytes + aligned(logit_bytes(bucket.sequences, bucket.rows)) +
         table_bytes(bucket);
}

/// Every graph is recorded again when the memory moves. So once it is more than decoding a few
/// sequences needs, it gets room for all the passes that usual traffic has.
i64 BucketPass::grown_scratch_bytes() const {
  constexpr i64 kLittleBytes = 16 << 20;
  constexpr i64 kUsualRows = 1024;
  if (scratch_bytes() <= kLittleBytes) return kLittleBytes;
  const i64 rows = std::max(kUsualRows, bucket_.rows);
  const i64 slots = state_->slots();
  const Bucket usual = bucket_for(std::min(slots, kUsualRows), rows, slots, logits_);
  const Op& op = find_op(kModelOp);
  const Problem problem(op, shape_of(usual));
  const DeviceInfo& device = runtime_of(model_->dispatcher_).device().info();
  const Plan plan = op.plan(problem, op.default_config(problem, device), device);
  return std::max(scratch_bytes(), scratch_bytes_of(usual, aligned(plan.workspace_bytes())));
}

BucketPass::Tables BucketPass::place_tables(char* memory, const ServedBatch& batch,
                                            i64 rows) const {
  const i64 sequences = std::ssize(batch.lengths);
  // The op takes even sequences as they are.
  if (!bucket_.is_ragged && bucket_.rows == sequences && batch.tokens_are_on_device &&
      batch.slots.empty())
    return {batch.tokens, nullptr, batch.slots_on_device};

  std::vector<int> integers(2 * bucket_.sequences, -1);
  int start = 0;
  for (int number = 0; number < bucket_.sequences; ++number) {
    integers[number] = start;
    // Where the plan is not ragged, a sequence of padding has a row, but no slot.
    start += number < sequences ? batch.lengths[number] : bucket_.is_ragged ? 0 : 1;
    if (number < sequences)
      integers[bucket_.sequences + number] = batch.slots.empty() ? number : batch.slots[number];
  }
  // One upload takes all that is not on the device already.
  const i64 on_device = batch.tokens_are_on_device ? rows : 0;
  std::vector<i64> words(bucket_.rows - on_device + bucket_.sequences, rwkv7_op::kPaddingToken);
  std::copy_n(batch.tokens, rows - on_device, words.begin());
  std::memcpy(&words[bucket_.rows - on_device], integers.data(), 8 * bucket_.sequences);

  Device& device = runtime_of(model_->dispatcher_).device();
  char* const starts = memory + 8 * bucket_.rows;
  char* const slots = starts + 4 * bucket_.sequences;
  device.upload_async(memory + 8 * on_device, words.data(), 8 * std::ssize(words), stream_);
  if (on_device > 0) device.copy_async(memory, batch.tokens, 8 * on_device, stream_);
  if (batch.slots_on_device != nullptr)
    device.copy_async(slots, batch.slots_on_device, 4 * sequences, stream_);
  return {memory, starts, slots};
}

void BucketPass::run(float* out, const ServedBatch& batch) const {
  Device& device = runtime_of(model_->dispatcher_).device();
  if (device.is_capturing(stream_))
    reject("a graph cannot capture a padded pass. Capture forward(), with its arrays on the GPU");
  const i64 rows = std::accumulate(batch.lengths.begin(), batch.lengths.end(), i64{0});
  const i64 wanted_bytes = logit_bytes(std::ssize(batch.lengths), rows);
  const bool pads_logits = wanted_bytes < logit_bytes(bucket_.sequences, bucket_.rows);
  const i64 workspace_bytes = held_workspace_bytes();
  const auto enqueue = [&](char* memory) {
    const Tables tables =
        place_tables(memory + scratch_bytes() - table_bytes(bucket_), batch, rows);
    void* const logits = pads_logits ? static_cast<void*>(memory + workspace_bytes) : out;
    state_->join(stream_);
    prepared_.run(std::array<Argument, 6>{logits, tables.tokens, tables.starts, tables.slots,
                                          state_->data(), model_->weights().data()},
                  {stream_, workspace_bytes > 0 ? memory : nullptr,
                   static_cast<std::size_t>(workspace_bytes)});
    state_->join(stream_);
    if (pads_logits && wanted_bytes > 0) device.copy_async(out, logits, wanted_bytes, stream_);
  };
  model_->scratch_->use(
      stream_, scratch_bytes(), [&] { return grown_scratch_bytes(); }, enqueue);
}

}  // namespace hone::rwkv7
