// Model::generate. Each pass reads its tokens where the sampler wrote them, so the host only
// enqueues. Between rounds of a few passes it fetches the ids, and drops the sequences that ended.
#include <algorithm>
#include <numeric>

#include "api/runtime_of.hpp"
#include "core/fail.hpp"
#include "models/rwkv7/bucket_pass.hpp"
#include "models/rwkv7/sampling.hpp"

namespace hone::rwkv7 {
namespace {

/// A longer round waits less often, and runs more passes after its sequences have stopped.
constexpr i64 kRoundPasses = 16;
static_assert(kRoundPasses % 2 == 0,
              "the logits follow the ids and seeds, and need 16 bytes' alignment");
constexpr i64 kPromptRowsOfAPass = 2048;

using Sequences = std::vector<std::vector<i64>>;

void check_request(const Sequences& prompts, const GenerateOptions& options, i64 vocabulary) {
  if (options.max_tokens < 0)
    reject("max_tokens must be at least 0, but is {}", options.max_tokens);
  check_sampling(options.sampling);
  for (std::size_t number = 0; number < prompts.size(); ++number) {
    if (prompts[number].empty()) reject("prompt {} has no tokens", number);
    check_tokens(prompts[number], vocabulary);
  }
  for (const i64 id : options.stop) {
    if (id < 0 || id >= vocabulary)
      reject("the stop id {} is out of range: the model has 0 to {}", id, vocabulary - 1);
  }
  if (options.state == nullptr && !options.slots.empty()) reject("slots are given, but no state");
}

class Generation {
 public:
  Generation(const Model& model, const Dispatcher& dispatcher, State& state,
             const Sequences& prompts, const GenerateOptions& options)
      : model_(model),
        dispatcher_(dispatcher),
        state_(state),
        prompts_(prompts),
        options_(options),
        slots_(checked_slots()),
        vocabulary_(model.sizes().vocabulary),
        is_stop_(vocabulary_),
        widest_(width_for(std::ssize(prompts))),
        memory_(dispatcher, widest_ * (8 * (kRoundPasses + 2) + 4 + 4 * vocabulary_) + vocabulary_),
        new_ids_(prompts.size()) {
    for (const i64 id : options.stop) is_stop_[id] = 1;
  }

  Sequences run() && {
    // What cannot be sampled must be refused before the state changes.
    sampler_for(widest_);
    upload(is_stop(), is_stop_);
    feed_prompts();
    std::vector<std::size_t> live(prompts_.size());
    std::iota(live.begin(), live.end(), 0);
    for (i64 done = 0; done < options_.max_tokens && !live.empty(); done += kRoundPasses) {
      run_round(live, done, std::min(kRoundPasses, options_.max_tokens - done));
      std::erase_if(live, [&](std::size_t number) { return has_stopped(number); });
    }
    return std::move(new_ids_);
  }

 private:
  std::vector<int> checked_slots() const {
    std::vector<int> slots = options_.slots;
    if (slots.empty()) {
      if (std::ssize(prompts_) != state_.slots())
        reject("there are {} prompts and {} slots. Say which slots they have", prompts_.size(),
               state_.slots());
      slots.resize(prompts_.size());
      std::iota(slots.begin(), slots.end(), 0);
    }
    check_slots(slots, std::ssize(prompts_), state_);
    return slots;
  }

  /// The arrays are as wide as a bucket, so a pass has nothing to pad or copy.
  i64 width_for(i64 sequences) const {
    return bucket_for(sequences, sequences, state_.slots(), Logits::last).sequences;
  }

  // The parts of `memory_`. The ids are [passes + 1, width], and start with the round's input.
  i64* ids() const { return memory_.data<i64>(); }
  i64* seeds() const { return ids() + (kRoundPasses + 1) * widest_; }
  float* logits() const { return reinterpret_cast<float*>(seeds() + widest_); }
  int* slots() const { return reinterpret_cast<int*>(logits() + widest_ * vocabulary_); }
  std::uint8_t* is_stop() const { return reinterpret_cast<std::uint8_t*>(slots() + widest_); }

  template <class T>
  void upload(T* destination, const std::vector<T>& values) const {
    runtime_of(dispatcher_)
        .device()
        .upload_async(destination, values.data(), std::ssize(values) * i64{sizeof(T)}, nullptr);
  }

  Prepared sampler_for(i64 width) const {
    const std::vector<FieldValue> shape = {{"batch", width}, {"vocabulary", vocabulary_}};
    return options_.prepare ? options_.prepare(kSampleOp, shape)
                            : dispatcher_.prepare(kSampleOp, shape);
  }

  bool has_stopped(std::size_t number) const {
    return !new_ids_[number].empty() && is_stop_[new_ids_[number].back()] != 0;
  }

  /// All but each one's last token, which the first round takes. The prompts share each pass, since
  /// their recurrences then run side by side.
  void feed_prompts() {
    std::vector<i64> left;
    for (const std::vector<i64>& prompt : prompts_) left.push_back(std::ssize(prompt) - 1);
    while (const i64 waiting = std::ranges::count_if(left, [](i64 count) { return count > 0; })) {
      const i64 share = std::max<i64>(kPromptRowsOfAPass / waiting, 16);
      std::vector<i64> tokens;
      std::vector<int> lengths;
      std::vector<int> slots;
      for (std::size_t number = 0; number < prompts_.size(); ++number) {
        const i64 length = std::min({left[number], share, kPromptRowsOfAPass - std::ssize(tokens)});
        if (length == 0) continue;
        const auto first = prompts_[number].end() - 1 - left[number];
        tokens.insert(tokens.end(), first, first + length);
        lengths.push_back(static_cast<int>(length));
        slots.push_back(slots_[number]);
        left[number] -= length;
      }
      model_.serve(logits(), {tokens.data(), false, lengths, slots}, state_,
                   {.prepare = options_.prepare});
    }
  }

  void run_round(const std::vector<std::size_t>& live, i64 position, i64 passes) {
    const i64 width = width_for(std::ssize(live));
    std::vector<i64> inputs(width);
    std::vector<i64> own_seeds(width);
    std::vector<int> own_slots(width, -1);
    for (std::size_t row = 0; row < live.size(); ++row) {
      const std::size_t number = live[row];
      inputs[row] = (position == 0 ? prompts_ : new_ids_)[number].back();
      // A large odd step, so that neighbouring seeds share no sequence's draws.
      own_seeds[row] = static_cast<i64>(options_.seed + number * 0xD1342543DE82EF95);
      own_slots[row] = slots_[number];
    }
    upload(ids(), inputs);
    upload(seeds(), own_seeds);
    upload(slots(), own_slots);

    const BucketPass pass(model_, state_, {width, width, false}, {.prepare = options_.prepare});
    const Prepared sampler = sampler_for(width);
    const std::vector<int> lengths(width, 1);
    for (i64 turn = 0; turn < passes; ++turn) {
      pass.run(logits(), {ids() + turn * width, true, lengths, {}, slots()});
      sampler.run(sample_arguments(ids() + (turn + 1) * width, logits(), seeds(), position + turn,
                                   options_.sampling, is_stop(), slots()));
    }

    std::vector<i64> drawn((passes + 1) * width);
    memory_.download(drawn.data(), 8 * drawn.size());
    for (std::size_t row = 0; row < live.size(); ++row) {
      for (i64 turn = 1; turn <= passes && !has_stopped(live[row]); ++turn)
        append(live[row], drawn[turn * width + row]);
    }
  }

  void append(std::size_t number, i64 id) {
    if (id < 0) {
      reject(
          "the logits of sequence {} are not finite after {} new ids. Its state has a NaN, or "
          "something overflowed: use an f32 state, or a bf16 model",
          number, new_ids_[number].size());
    }
    new_ids_[number].push_back(id);
  }

  const Model& model_;
  const Dispatcher& dispatcher_;
  State& state_;
  const Sequences& prompts_;
  const GenerateOptions& options_;
  std::vector<int> slots_;
  i64 vocabulary_;
  std::vector<std::uint8_t> is_stop_;
  i64 widest_;
  Buffer memory_;
  Sequences new_ids_;
};

}  // namespace

Sequences Model::generate(const Sequences& prompts, const GenerateOptions& options) const {
  check_request(prompts, options, sizes_.vocabulary);
  if (prompts.empty() || options.max_tokens == 0) return Sequences(prompts.size());
  std::optional<State> own;
  if (options.state == nullptr) own = state(std::ssize(prompts));
  return Generation(*this, dispatcher_, own ? *own : *options.state, prompts, options).run();
}

}  // namespace hone::rwkv7
