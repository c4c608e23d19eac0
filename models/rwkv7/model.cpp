#include "hone/rwkv7_model.hpp"

#include "core/fail.hpp"
#include "hone/catalog.hpp"
#include "hone/op/op.hpp"
#include "models/rwkv7/bucket_pass.hpp"
#include "models/rwkv7/files.hpp"
#include "models/rwkv7/scratch_pool.hpp"
#include "models/rwkv7/tuned_state.hpp"
#include "models/rwkv7/weights.hpp"
#include "templates/rwkv7/model/loading/checkpoint.hpp"

namespace hone::rwkv7 {
namespace {

std::vector<FieldValue> fields_of(const ModelSizes& sizes, DType type, double density) {
  return {{"layers", sizes.layers},         {"channels", sizes.channels}, {"ffn", sizes.ffn},
          {"vocabulary", sizes.vocabulary}, {"rank_w", sizes.rank_w},     {"rank_a", sizes.rank_a},
          {"rank_v", sizes.rank_v},         {"rank_g", sizes.rank_g},     {"density", density},
          {"dtype", to_string(type)}};
}

ModelSizes legal_sizes(std::span<const NamedTensor> tensors, DType type, double density) {
  const ModelSizes sizes = rwkv7_op::Checkpoint(tensors).sizes();
  const Problem is_legal(find_op(kModelOp), fields_of(sizes, type, density));
  return sizes;
}

/// Ai00's Rust converter transposes a merged state but not the low-rank matrices, so in its kind of
/// file those do not show which way round the state is.
std::span<const NamedTensor> unambiguous(std::span<const NamedTensor> tensors,
                                         const std::filesystem::path& file) {
  if (file.extension() != ".st") return tensors;
  const rwkv7_op::Checkpoint checkpoint(tensors);
  if (!checkpoint.tuned_state().empty() &&
      !checkpoint.has_transposed_branches(checkpoint.sizes())) {
    reject(
        "nothing shows which way round the tuned state merged into {} is. Load the .pth file that "
        "it was made from, or the weights alone and then the state by with_tuned_state",
        file.string());
  }
  return tensors;
}

/// A converter that transposes the low-rank matrices transposes the tuned state too.
std::shared_ptr<const std::vector<float>> own_tuned_slot(const Dispatcher& dispatcher,
                                                         std::span<const NamedTensor> tensors,
                                                         const ModelSizes& sizes) {
  const rwkv7_op::Checkpoint checkpoint(tensors);
  if (checkpoint.tuned_state().empty()) return nullptr;
  const TunedLayout layout =
      checkpoint.has_transposed_branches(sizes) ? TunedLayout::ai00 : TunedLayout::blinkdl;
  return std::make_shared<std::vector<float>>(
      tuned_slot(dispatcher, checkpoint.tuned_state(), sizes, layout));
}

}  // namespace

void check_tokens(std::span<const i64> tokens, i64 vocabulary) {
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    if (tokens[at] < 0 || tokens[at] >= vocabulary)
      reject("token {}, at position {}, is out of range: the model has 0 to {}", tokens[at], at,
             vocabulary - 1);
  }
}

void check_slots(std::span<const int> slots, i64 sequences, const State& state) {
  if (std::ssize(slots) != sequences)
    reject("there are {} slots for {} sequences", slots.size(), sequences);
  std::vector<bool> is_taken(state.slots());
  for (const int slot : slots) {
    if (slot < 0 || slot >= state.slots())
      reject("there is no slot {}: the state has 0 to {}", slot, state.slots() - 1);
    if (is_taken[slot]) reject("slot {} is given to two sequences", slot);
    is_taken[slot] = true;
  }
}

Model::Model(const Dispatcher& dispatcher, const std::filesystem::path& checkpoint, DType type,
             double density)
    : Model(dispatcher, unambiguous(CheckpointFiles(checkpoint).tensors(), checkpoint), type,
            density) {}

Model::Model(const Dispatcher& dispatcher, std::span<const NamedTensor> tensors, DType type,
             double density)
    : dispatcher_(dispatcher),
      type_(type),
      density_(density),
      sizes_(legal_sizes(tensors, type, density)),
      tuned_slot_(own_tuned_slot(dispatcher, tensors, sizes_)),
      weights_(load_weights(dispatcher, tensors, sizes_, type)),
      scratch_(std::make_shared<ScratchPool>(dispatcher)) {}

Model Model::with_tuned_state(const std::filesystem::path& file,
                              std::optional<TunedLayout> layout) const {
  const SafetensorsFile opened(file);
  return with_tuned_state(opened.tensors(), layout ? *layout : tuned_layout_of(file));
}

Model Model::with_tuned_state(std::span<const NamedTensor> tensors, TunedLayout layout) const {
  Model tuned = *this;
  tuned.tuned_slot_ =
      std::make_shared<std::vector<float>>(tuned_slot(dispatcher_, tensors, sizes_, layout));
  return tuned;
}

State Model::state(i64 slots, DType type) const {
  std::vector<FieldValue> fields = fields_of(sizes_, type_, density_);
  fields.insert(fields.end(), {{"slots", slots}, {"state", to_string(type)}});
  const Problem is_legal(find_op(kModelOp), fields);
  State made(dispatcher_, sizes_, slots, type);
  if (tuned_slot_) made.start_from(*tuned_slot_);
  return made;
}

std::vector<FieldValue> Model::shape(i64 sequences, i64 rows, const State& state,
                                     Logits logits) const {
  if (state.sizes_ != sizes_ || state.dispatcher_.device() != dispatcher_.device())
    reject("the state is of a model of other sizes, or on another device");
  if (sequences < 1 || rows < sequences)
    reject("a pass needs at least one sequence, and a token in each, but has {} tokens in {}", rows,
           sequences);
  const i64 tokens = ceil_div(rows, sequences);
  std::vector<FieldValue> fields = fields_of(sizes_, type_, density_);
  fields.insert(fields.end(), {{"batch", sequences},
                               {"tokens", tokens},
                               {"missing", sequences * tokens - rows},
                               {"slots", state.slots()},
                               {"state", to_string(state.type())},
                               {"logits", logits == Logits::all ? "all" : "last"}});
  return fields;
}

Prepared Model::forward(float* out, const Batch& batch, State& state, Logits logits,
                        const RunOptions& options) const {
  Prepared prepared =
      dispatcher_.prepare(kModelOp, shape(batch.sequences, batch.rows, state, logits));
  state.join(options.stream);
  prepared.run(std::array<Argument, 6>{out, batch.tokens, batch.starts, batch.slots, state.data(),
                                       weights_.data()},
               options);
  state.join(options.stream);
  return prepared;
}

void Model::serve(float* out, const ServedBatch& batch, State& state,
                  const ServeOptions& options) const {
  const i64 sequences = std::ssize(batch.lengths);
  i64 rows = 0;
  for (const int& length : batch.lengths) {
    if (length < 1) reject("sequence {} has no tokens", &length - batch.lengths.data());
    rows += length;
  }
  if (sequences == 0) reject("a pass needs at least one sequence");
  if (sequences > state.slots())
    reject("{} sequences need as many slots, and there are {}", sequences, state.slots());
  if (out == nullptr || batch.tokens == nullptr) reject("the logits or the tokens are null");
  if (!batch.tokens_are_on_device)
    check_tokens({batch.tokens, static_cast<std::size_t>(rows)}, sizes_.vocabulary);
  if (!batch.slots.empty()) check_slots(batch.slots, sequences, state);
  BucketPass(*this, state, bucket_for(sequences, rows, state.slots(), options.logits), options)
      .run(out, batch);
}

i64 Model::prepare(State& state, i64 max_tokens, const ServeOptions& options) const {
  std::vector<BucketPass> passes;
  for (const Bucket& bucket : buckets_up_to(max_tokens, state.slots(), options.logits))
    passes.emplace_back(*this, state, bucket, options);
  // The scratch memory must have its final address before any graph is recorded.
  std::ranges::sort(passes, std::greater(), &BucketPass::scratch_bytes);
  for (const BucketPass& pass : passes) {
    // A graph may be recorded only when its addresses come a second time.
    for (int turn = 0; turn < 2; ++turn) pass.run(nullptr, {nullptr, false, {}});
  }
  dispatcher_.synchronize();
  return std::ssize(passes);
}

std::vector<float> Model::forward(const std::vector<std::vector<i64>>& sequences, State& state,
                                  const std::vector<int>& slots, Logits logits) const {
  std::vector<i64> tokens;
  std::vector<int> lengths;
  for (const std::vector<i64>& sequence : sequences) {
    lengths.push_back(static_cast<int>(sequence.size()));
    tokens.insert(tokens.end(), sequence.begin(), sequence.end());
  }
  std::vector<float> values((logits == Logits::all ? tokens.size() : lengths.size()) *
                            sizes_.vocabulary);
  const Buffer out(dispatcher_, values.size() * sizeof(float));
  serve(out.data<float>(), {tokens.data(), false, lengths, slots}, state, {logits});
  out.download(values.data(), out.size());
  return values;
}

}  // namespace hone::rwkv7
