// A whole RWKV-7 model: token ids and a state in, logits out.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "hone/buffer.hpp"
#include "hone/named_tensor.hpp"

namespace hone {
class StreamOrder;
}  // namespace hone

namespace hone::rwkv7 {

class ScratchPool;

struct ModelSizes {
  i64 layers = 0;
  i64 channels = 0;
  i64 ffn = 0;
  i64 vocabulary = 0;
  i64 rank_w = 0;
  i64 rank_a = 0;
  i64 rank_g = 0;
  i64 rank_v = 0;

  bool operator==(const ModelSizes&) const = default;
};

/// What some sequences have seen so far, each in a slot. A slot is [layers, 66, C]: the two token
/// shifts, then 64 by 64 for each head. The calls that take a stream do not wait. They and the
/// passes take effect in the order of the calls, on any streams. The others wait for all of the
/// device's work.
class HONE_API State {
 public:
  State(State&&) = default;
  State& operator=(State&&) = default;

  i64 slots() const { return slots_; }
  std::array<i64, 3> slot_shape() const;
  DType type() const { return type_; }
  void* data() const { return memory_.data(); }

  State copy() const;
  /// Back to where a sequence starts: zeros, or the model's tuned state.
  void reset();
  void reset(i64 slot);
  /// Without a slot, all of them.
  void reset(std::optional<i64> slot, Stream stream);
  /// Into a slot of this, from one of any state of the same model and type.
  void copy_slot(i64 slot, const State& source, i64 source_slot);
  void copy_slot(i64 slot, const State& source, i64 source_slot, Stream stream);
  /// fp32 holds every type's values exactly.
  std::vector<float> save(i64 slot) const;
  /// Throws, and changes nothing, if a finite value is beyond the range of this state's type.
  void load(i64 slot, std::span<const float> values);

  /// Call this before and after you enqueue work of your own on data(), to give it its place in
  /// that order.
  void join(Stream stream) const;
  /// Whether a graph has captured work on it. A replay is ordered only by the stream that it is on.
  bool has_been_captured() const;

 private:
  friend class Model;
  State(const Dispatcher& dispatcher, const ModelSizes& sizes, i64 slots, DType type);

  /// Makes these values what every slot holds now, and after a reset.
  void start_from(std::span<const float> values);
  i64 slot_size() const;
  char* start_of(i64 slot) const;

  Dispatcher dispatcher_;
  ModelSizes sizes_;
  i64 slots_;
  DType type_;
  Buffer memory_;
  std::shared_ptr<StreamOrder> order_;
  std::optional<Buffer> tuned_;  ///< One slot, of this state's type.
};

/// The sequences of one pass, in the device's memory. Their tokens lie one after another.
struct Batch {
  const i64* tokens;  ///< One that is out of range makes its sequence's logits and state NaN.
  i64 rows;           ///< The number of tokens.
  i64 sequences = 1;
  /// Each one's first row, rising from 0 and below `rows`. Null if they are equally long.
  const int* starts = nullptr;
  /// Each one's slot, all different. Null for 0, 1, 2 and so on.
  const int* slots = nullptr;
};

/// The same as a scheduler has it, with the lengths in the CPU's memory.
struct ServedBatch {
  const i64* tokens;  ///< In the CPU's memory they are checked, and on the device they are not.
  bool tokens_are_on_device;
  std::span<const int> lengths;
  std::span<const int> slots = {};  ///< Empty for 0, 1, 2 and so on.
  /// In place of `slots`. A sequence whose slot is out of range changes no state.
  const int* slots_on_device = nullptr;
};

enum class Logits { last, all };

/// Stands in for Dispatcher::prepare(), as for pinning a config.
using Preparer = std::function<Prepared(std::string_view op, Shape shape)>;

struct ServeOptions {
  Logits logits = Logits::last;
  Stream stream = nullptr;
  Preparer prepare = {};
};

/// How an id is drawn. The temperature applies first, then top_k, then top_p to what is left.
struct Sampling {
  float temperature = 1;  ///< 0 takes the likeliest id.
  int top_k = 0;          ///< Keeps that many of the likeliest ids, or with 0 all of them.
  float top_p = 1;        ///< Keeps the fewest of the likeliest that have this much probability.
};

struct GenerateOptions {
  i64 max_tokens = 256;
  Sampling sampling = {};
  std::uint64_t seed = 0;
  std::vector<i64> stop = {};  ///< A sequence ends with the first of these ids that it draws.
  /// To go on from. It ends up having seen each prompt, and all its new ids but the last.
  State* state = nullptr;
  std::vector<int> slots = {};  ///< In that state. Empty for 0, 1, 2 and so on.
  Preparer prepare = {};
};

/// Which way round a tuned state has each head's matrix: [value, key] as it is trained and as .pth
/// files have it, or [key, value] as Ai00's converter writes it.
enum class TunedLayout { blinkdl, ai00 };

/// Copies of a Model share its weights. Thread-safe, but one slot serves one pass at a time.
class HONE_API Model {
 public:
  /// `checkpoint` is a safetensors file or a Hugging Face folder, and may hold a tuned state too.
  /// `type` is f16 or bf16. `density` is the share of the channel mix's activations that are not
  /// zero, and affects only speed.
  Model(const Dispatcher& dispatcher, const std::filesystem::path& checkpoint,
        DType type = DType::f16, double density = 0.12);
  Model(const Dispatcher& dispatcher, std::span<const NamedTensor> tensors, DType type = DType::f16,
        double density = 0.12);

  /// A model that shares these weights, and whose sequences start from a tuned state: a tensor
  /// blocks.I.att.time_state for each layer. `file` is safetensors. It needs no `layout` if it is
  /// named as Ai00's are, .st or .state.
  Model with_tuned_state(const std::filesystem::path& file,
                         std::optional<TunedLayout> layout = {}) const;
  Model with_tuned_state(std::span<const NamedTensor> tensors,
                         TunedLayout layout = TunedLayout::blinkdl) const;

  const ModelSizes& sizes() const { return sizes_; }
  const Buffer& weights() const { return weights_; }

  /// Of sequences that have seen nothing. `type` is f32, f16 or bf16.
  State state(i64 slots, DType type = DType::f32) const;

  /// The problem of `rwkv7.model` that such a pass is, for tuning it.
  std::vector<FieldValue> shape(i64 sequences, i64 rows, const State& state,
                                Logits logits = Logits::last) const;

  /// Enqueues a pass, which advances the state. `out` is [sequences, V], or [rows, V] for all.
  Prepared forward(float* out, const Batch& batch, State& state, Logits logits = Logits::last,
                   const RunOptions& options = {}) const;

  /// The same by one of a few plans, since the counts are padded up to those of a bucket. It uses
  /// scratch memory of the model's own, and cannot be captured.
  void serve(float* out, const ServedBatch& batch, State& state,
             const ServeOptions& options = {}) const;
  /// Readies every plan that serve() needs for this state and up to `max_tokens` in a pass, so that
  /// it then never binds, allocates or waits. No slot changes. Returns the number of plans.
  i64 prepare(State& state, i64 max_tokens, const ServeOptions& options = {}) const;

  /// The same from and to the CPU's memory. It checks the tokens and slots, and waits for the
  /// result.
  std::vector<float> forward(const std::vector<std::vector<i64>>& sequences, State& state,
                             const std::vector<int>& slots = {},
                             Logits logits = Logits::last) const;

  /// Each prompt's new ids. The loop runs on the device, and this waits for it.
  std::vector<std::vector<i64>> generate(const std::vector<std::vector<i64>>& prompts,
                                         const GenerateOptions& options = {}) const;

 private:
  friend class BucketPass;

  Dispatcher dispatcher_;
  DType type_;
  double density_;
  ModelSizes sizes_;
  std::shared_ptr<const std::vector<float>> tuned_slot_;  ///< Null if sequences start from zeros.
  Buffer weights_;
  std::shared_ptr<ScratchPool> scratch_;
};

/// Enqueues the draw of an id from each row of `logits`, which is [rows, vocabulary]. A row's draw
/// depends only on its logits, its seed and `position`. A row with a NaN, or whose largest logit is
/// infinite, gives -1. The arrays are in the device's memory.
HONE_API Prepared sample(const Dispatcher& dispatcher, i64* ids, const float* logits, i64 rows,
                         i64 vocabulary, const i64* seeds, i64 position, const Sampling& sampling,
                         const RunOptions& options = {});

/// False for a pass so large that serve() binds a plan for its very counts.
HONE_API bool has_bucket(i64 sequences, i64 rows, Logits logits);

/// For a caller that reads a format itself, such as PyTorch's: the files that hold a checkpoint's
/// tensors. `checkpoint` is a Hugging Face folder, an index of shards or one file.
HONE_API std::vector<std::filesystem::path> checkpoint_files(
    const std::filesystem::path& checkpoint);
/// And the check of those tensors against the config.json beside them, if they have
/// flash-linear-attention's names.
HONE_API void check_config(const std::filesystem::path& checkpoint,
                           std::span<const NamedTensor> tensors);

/// Each throws, naming the first fault, unless a call may have these.
HONE_API void check_tokens(std::span<const i64> tokens, i64 vocabulary);
HONE_API void check_slots(std::span<const int> slots, i64 sequences, const State& state);
HONE_API void check_sampling(const Sampling& sampling);

}  // namespace hone::rwkv7
