#include "hone/rwkv7_model.hpp"

#include "api/runtime_of.hpp"
#include "catalog/safetensors.hpp"
#include "core/fail.hpp"
#include "hone/catalog.hpp"
#include "hone/op/steps.hpp"
#include "templates/rwkv7/model/weights.hpp"

namespace hone::rwkv7 {
namespace {

constexpr std::string_view kModelOp = "rwkv7.model";

std::vector<FieldValue> fields_of(const ModelSizes& sizes, DType type, double density) {
  return {{"layers", sizes.layers},         {"channels", sizes.channels}, {"ffn", sizes.ffn},
          {"vocabulary", sizes.vocabulary}, {"rank_w", sizes.rank_w},     {"rank_a", sizes.rank_a},
          {"rank_v", sizes.rank_v},         {"rank_g", sizes.rank_g},     {"density", density},
          {"dtype", to_string(type)}};
}

/// Converts tensors on the device, which is many times quicker. Those in the CPU's memory get there
/// a piece at a time.
class Loader {
 public:
  Loader(const Dispatcher& dispatcher, const Buffer& weights, DType type)
      : runtime_(runtime_of(dispatcher)),
        weights_(weights),
        type_(type),
        staging_(dispatcher, kStagingBytes),
        is_spoilt_(dispatcher, sizeof(int)) {
    runtime_.device().clear(is_spoilt_.data(), sizeof(int));
    runtime_.device().clear(weights.data(), static_cast<i64>(weights.size()));
  }

  void place(const NamedTensor& tensor, const rwkv7_op::Placement& placement) {
    const i64 row_bytes = placement.columns * size_of(tensor.type);
    const i64 at_once = tensor.is_on_device ? placement.rows : kStagingBytes / row_bytes;
    for (i64 row = 0; row < placement.rows; row += at_once) {
      const i64 count = std::min(at_once, placement.rows - row) * placement.columns;
      const void* source = static_cast<const char*>(tensor.data) + row * row_bytes;
      if (!tensor.is_on_device) {
        staging_.upload(source, count * size_of(tensor.type));
        source = staging_.data();
      }
      Plan plan;
      plan.add("", launch_over(
                       count, "rwkv7/model/place.cuh", "hone::rwkv7_op::rwkv7_place",
                       {{"FROM", type_constant(tensor.type)}, {"TYPE", type_constant(type_)}},
                       {Ref{0} + (placement.offset + row * placement.row_stride) * size_of(type_),
                        Ref{2}, Ref{1}, count, placement.columns, placement.row_stride,
                        placement.column_stride}));
      const std::vector<Operand> operands = {
          {"weights", Role::inout, DType::u8, {static_cast<i64>(weights_.size())}},
          {tensor.name, Role::in, tensor.type, {count}},
          {"flag", Role::inout, DType::u32, {1}}};
      runtime_.bind(plan, operands)
          ->run({std::array<Argument, 3>{weights_.data(), source, is_spoilt_.data()}}, nullptr);
    }
    int is_spoilt = 0;
    is_spoilt_.download(&is_spoilt, sizeof is_spoilt);
    if (is_spoilt != 0)
      reject("{} has a value that is NaN, or beyond the range of {}", tensor.name,
             to_string(type_));
  }

 private:
  static constexpr i64 kStagingBytes = 16 << 20;

  Runtime& runtime_;
  const Buffer& weights_;
  DType type_;
  Buffer staging_;
  Buffer is_spoilt_;
};

Buffer load_weights(const Dispatcher& dispatcher, std::span<const NamedTensor> tensors,
                    const ModelSizes& sizes, DType type, double density) {
  const Problem is_legal(find_op(kModelOp), fields_of(sizes, type, density));
  const rwkv7_op::WeightLayout layout(sizes);
  const std::vector<rwkv7_op::Placement> placements = layout.placements();
  const std::vector<const NamedTensor*> matched = rwkv7_op::match_tensors(placements, tensors);
  Buffer weights(dispatcher, layout.size() * size_of(type));
  Loader loader(dispatcher, weights, type);
  for (std::size_t index = 0; index < placements.size(); ++index)
    loader.place(*matched[index], placements[index]);
  return weights;
}

template <class T>
Buffer uploaded(const Dispatcher& dispatcher, const std::vector<T>& values) {
  Buffer buffer(dispatcher, values.size() * sizeof(T));
  buffer.upload(values.data(), buffer.size());
  return buffer;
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

Model::Model(const Dispatcher& dispatcher, const std::filesystem::path& safetensors, DType type,
             double density)
    : Model(dispatcher, SafetensorsFile(safetensors).tensors(), type, density) {}

Model::Model(const Dispatcher& dispatcher, std::span<const NamedTensor> tensors, DType type,
             double density)
    : dispatcher_(dispatcher),
      type_(type),
      density_(density),
      sizes_(rwkv7_op::infer_sizes(tensors)),
      weights_(load_weights(dispatcher, tensors, sizes_, type, density)) {}

State Model::state(i64 slots, DType type) const {
  std::vector<FieldValue> fields = fields_of(sizes_, type_, density_);
  fields.insert(fields.end(), {{"slots", slots}, {"state", to_string(type)}});
  const Problem is_legal(find_op(kModelOp), fields);
  return {dispatcher_, sizes_, slots, type};
}

std::vector<FieldValue> Model::shape(i64 sequences, i64 rows, const State& state,
                                     Logits logits) const {
  if (state.sizes_ != sizes_ || state.dispatcher_.device().kind != dispatcher_.device().kind ||
      state.dispatcher_.device().index != dispatcher_.device().index)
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
  prepared.run(std::array<Argument, 6>{out, batch.tokens, batch.starts, batch.slots, state.data(),
                                       weights_.data()},
               options);
  return prepared;
}

std::vector<float> Model::forward(const std::vector<std::vector<i64>>& sequences, State& state,
                                  const std::vector<int>& slots, Logits logits) const {
  std::vector<i64> tokens;
  std::vector<int> starts;
  for (const std::vector<i64>& sequence : sequences) {
    if (sequence.empty()) reject("sequence {} has no tokens", starts.size());
    starts.push_back(static_cast<int>(tokens.size()));
    tokens.insert(tokens.end(), sequence.begin(), sequence.end());
  }
  check_tokens(tokens, sizes_.vocabulary);
  if (!slots.empty()) check_slots(slots, std::ssize(sequences), state);

  std::vector<float> values((logits == Logits::all ? tokens.size() : starts.size()) *
                            sizes_.vocabulary);
  const Buffer out(dispatcher_, values.size() * sizeof(float));
  const std::array inputs = {uploaded(dispatcher_, tokens), uploaded(dispatcher_, starts),
                             uploaded(dispatcher_, slots)};
  forward(out.data<float>(),
          {inputs[0].data<i64>(), std::ssize(tokens), std::ssize(starts), inputs[1].data<int>(),
           slots.empty() ? nullptr : inputs[2].data<int>()},
          state, logits);
  out.download(values.data(), out.size());
  return values;
}

}  // namespace hone::rwkv7
