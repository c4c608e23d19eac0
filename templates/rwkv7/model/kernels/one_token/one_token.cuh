// The whole model for one token, as one persistent kernel with a block on each SM (sm_90).
//
// Every block keeps the residual stream, and works out the norms for itself. It takes a share of
// the rows of each product, and the first blocks take a head each. Results go through the mailbox.
// All activations are fp32, so they need no exponents.
//
// Constants: as in weight_stream.cuh; STATE.
#include "rwkv7/model/kernels/one_token/channel_mix.cuh"
#include "rwkv7/model/kernels/one_token/head_step.cuh"

namespace hone::rwkv7_op {

struct Shared {
  StreamShared stream;
  SharedInput<CHANNELS> input;
  HeadStep::Shared head;
  ChannelMix::Shared channel_mix;
  TokenNorm::Shared norm;
};
static_assert(sizeof(Shared) <= layout().shared_bytes(STAGES));

__device__ __forceinline__ const TYPE* vector_of(const TYPE* layer, LayerVector which) {
  return layer + layout().layer.vector(which);
}

/// The segment of the inputs' product that has a row.
__device__ __forceinline__ Segment segment_at(int row) {
  Segment found = layout().layer.segment(Product::inputs, 0, 0);
#pragma unroll
  for (int index = 1; index < LayerLayout::segments(Product::inputs); ++index) {
    const Segment next = layout().layer.segment(Product::inputs, index, 0);
    if (row >= next.out_column) found = next;
  }
  return found;
}

/// What the consumers of a block do. Each step asks for its vectors before it waits for a message.
class TokenPass {
 public:
  __device__ __forceinline__ TokenPass(Shared& shared, u32* mailbox, bool keeps_state)
      : shared_(shared), stream_(shared.stream), mailbox_(mailbox), keeps_state_(keeps_state) {}

  /// With no embedding, x is NaN.
  __device__ __forceinline__ void start(const TYPE* norm_weight, const TYPE* embedding) {
    const TokenNorm norm(norm_weight);
    const Halves row = embedding != nullptr ? Halves::load(embedding) : Halves{};
    x_ = norm.apply(Floats::of([&](int i) {
                      return embedding != nullptr ? row(i) : __uint_as_float(0x7FFFFFFFU);
                    }),
                    shared_.norm);
  }

  __device__ __forceinline__ void project_inputs(int number, const TYPE* layer, STATE* shift) {
    const auto mix_at = [&](int row) {
      return Halves::load(vector_of(layer, LayerVector::x_r) + segment_at(row).in_column);
    };
    const Share share = Share::even(layout().layer.input_columns());
    const TokenNorm norm(vector_of(layer, LayerVector::ln1_weight));
    const auto previous = TokenRow<STATE>::load(shift);
    Halves mix = mix_at(share.first);
    if (number > 0) add(Mailbox(mailbox_, number - 1), layout().channel_mix());
    normalise(norm, shift);
#pragma unroll 1
    for (int row = share.first; row < share.end;) {
      const Segment segment = segment_at(row);
      const int end = min(segment.out_column + segment.n, share.end);
      const Floats input = mixed(previous, mix);
      if (end < share.end) mix = mix_at(end);
      product()(input, {row, end}, [&](int at, float sum, bool has_row) {
        if (has_row) Mailbox(mailbox_, number).send(at, apply(segment.function, sum));
      });
      row = end;
    }
  }

  __device__ __forceinline__ void finish_time_mix(int number, const TYPE* layer, STATE* heads,
                                                  float* first_values) {
    const Mailbox mailbox(mailbox_, number);
#pragma unroll 1
    for (int head = block_id(); head < kHeads; head += BLOCKS) {
      HeadStep(shared_.head, head, layer, heads, first_values, number == 0)
          .run(stream_, mailbox, keeps_state_);
    }
    const Share share = Share::of_output();
    if (share.first == share.end) return;
    const Floats input = receive_row(mailbox, layout().heads_output());
    product()(input, share, [&](int row, float sum, bool has_row) {
      if (has_row) mailbox.send(layout().time_mix() + row, sum);
    });
  }

  __device__ __forceinline__ void mix_channels(int number, const TYPE* layer, STATE* shift) {
    const Mailbox mailbox(mailbox_, number);
    const TokenNorm norm(vector_of(layer, LayerVector::ln2_weight));
    const auto previous = TokenRow<STATE>::load(shift);
    const Halves mix = Halves::load(vector_of(layer, LayerVector::ffn_x_k));
    add(mailbox, layout().time_mix());
    normalise(norm, shift);
    ChannelMix(shared_.channel_mix, layer).run(mixed(previous, mix), product(), mailbox);
  }

  __device__ __forceinline__ void finish(int layers, const TYPE* norm_weight, float* logits,
                                         int vocabulary) {
    const TokenNorm norm(norm_weight);
    add(Mailbox(mailbox_, layers - 1), layout().channel_mix());
    product()(norm.apply(x_, shared_.norm), Share::even(vocabulary),
              [&](int row, float sum, bool has_row) {
                if (has_row) logits[row] = sum;
              });
  }

 private:
  __device__ __forceinline__ RowProduct product() { return {shared_.input, stream_}; }

  /// Adds a mix's output. Every block has then read that mix's shift state, so one may replace it.
  __device__ __forceinline__ void add(const Mailbox& mailbox, int at) {
    const Floats delta = receive_row(mailbox, at);
    x_ = Floats::of([&](int i) { return x_(i) + delta(i); });
    if (keeps_state_ && block_id() == BLOCKS - 1) TokenRow<STATE>::of(normed_).store(shift_);
  }

  __device__ __forceinline__ void normalise(const TokenNorm& norm, STATE* shift) {
    normed_ = norm.apply(x_, shared_.norm);
    shift_ = shift;
  }

  __device__ __forceinline__ Floats mixed(const TokenRow<STATE>& previous,
                                          const Halves& mix) const {
    return Floats::of([&](int i) { return fmaf(previous(i) - normed_(i), mix(i), normed_(i)); });
  }

  Shared& shared_;
  WeightConsumer stream_;
  u32* mailbox_;
  bool keeps_state_;
  Floats x_ = {};
  Floats normed_ = {};
  STATE* shift_ = nullptr;  ///< Where `normed_` goes.
};

__device__ __forceinline__ void stream_weights(StreamShared& shared, const TYPE* layer, int layers,
                                               const TYPE* head, int vocabulary) {
  constexpr LayerLayout kLayer = layout().layer;
  WeightProducer producer(shared);
#pragma unroll 1
  for (int number = 0; number < layers; ++number, layer += kLayer.size()) {
    producer.push_rows(layer + kLayer.inputs(), Share::even(kLayer.input_columns()));
#pragma unroll 1
    for (int own = block_id(); own < kHeads; own += BLOCKS) producer.push_low_rank(layer, own);
    producer.push_rows(layer + kLayer.output(), Share::of_output());
    producer.push_rows(layer + kLayer.key(), Share::even(FFN));
  }
  producer.push_rows(head, Share::even(vocabulary));
}

/// `slots` may be null. A token or a slot that is out of range makes NaN.
extern "C" __global__ void __launch_bounds__(kTokenThreads + 32, 1)
    rwkv7_one_token(float* logits, STATE* states, u32* mailbox, float* first_values,
                    const i64* tokens, const int* slots, const TYPE* first_norm,
                    const TYPE* last_norm, const TYPE* embeddings, const TYPE* head,
                    const TYPE* layer, int layers, int vocabulary, int slot_count) {
  auto& shared = dynamic_shared_as<Shared>();
  shared.stream.ring.init(1, 32);
  if (warp_id() == kTokenWarps) {
    if (elect_one()) stream_weights(shared.stream, layer, layers, head, vocabulary);
    return;
  }

  const i64 token = tokens[0];
  const int slot = slots == nullptr ? 0 : slots[0];
  const bool has_slot = slot >= 0 && slot < slot_count;
  const bool is_valid = has_slot && token >= 0 && token < vocabulary;
  STATE* state = states + i64{has_slot ? slot : 0} * layers * kStateRows * CHANNELS;
  TokenPass pass(shared, mailbox, has_slot);
  pass.start(first_norm, is_valid ? embeddings + token * CHANNELS : nullptr);
#pragma unroll 1
  for (int number = 0; number < layers; ++number) {
    pass.project_inputs(number, layer, state);
    pass.finish_time_mix(number, layer, state + 2 * CHANNELS, first_values);
    pass.mix_channels(number, layer, state + CHANNELS);
    layer += layout().layer.size();
    state += kStateRows * CHANNELS;
  }
  pass.finish(layers, last_norm, logits, vocabulary);
}

}  // namespace hone::rwkv7_op
