// The channel mix's two products for one token.
//
// A block has some rows of the key, and so some of the activations. It multiplies those that are
// not zero by their rows of `value`, which gives it a part of every channel's sum. Each block then
// adds all the blocks' parts for a few channels, in a fixed order.
#pragma once

#include "rwkv7/kernels/functions.cuh"
#include "rwkv7/model/kernels/one_token/token_row.cuh"

namespace hone::rwkv7_op {

class ChannelMix {
 public:
  /// A block adds the parts of this many quads at a time.
  static constexpr int kAddedQuads = CHANNELS <= 8 * BLOCKS ? 2 : CHANNELS <= 16 * BLOCKS ? 4 : 8;

  struct alignas(8) Term {
    int row;
    float activation;
  };

  struct Shared {
    Quad of_warps[kTokenWarps][kAddedQuads];
    Term terms[layout().key_rows()];
    float activations[layout().key_rows()];
    int count;
  };

  __device__ __forceinline__ ChannelMix(Shared& shared, const TYPE* layer)
      : shared_(shared), share_(Share::even(FFN)), value_(layer + layout().layer.value()) {}

  /// The whole block calls this.
  __device__ __forceinline__ void run(const Floats& input, const RowProduct& product,
                                      const Mailbox& mailbox) const {
    product(input, share_, [&](int row, float sum, bool has_row) {
      const float activation = has_row ? relu_square(sum) : 0;
      if (has_row) shared_.activations[row - share_.first] = activation;
      for (u32 lanes = __ballot_sync(kAllLanes, activation != 0 ? 1 : 0); lanes != 0;
           lanes &= lanes - 1) {
        const int needed = row - lane_id() + __ffs(static_cast<int>(lanes)) - 1;
        warp_prefetch(value_ + i64{needed} * CHANNELS, 2 * CHANNELS);
      }
    });
    sync_consumers();
    if (thread_id() < 32) list_terms();
    sync_consumers();
    const Floats part = own_part();
#pragma unroll
    for (int quad = 0; quad < kOwnQuads; ++quad) {
      if (is_inside(quad))
        mailbox.send(layout().channel_mix_part(block_id()) + first_channel(quad), part.quads[quad]);
    }
#pragma unroll 1
    for (int first = 4 * kAddedQuads * block_id(); first < CHANNELS;
         first += 4 * kAddedQuads * BLOCKS)
      add_parts(first, mailbox);
  }

 private:
  __device__ __forceinline__ void list_terms() const {
    int count = 0;
#pragma unroll 4
    for (int first = 0; first < layout().key_rows(); first += 32) {
      const int row = share_.first + first + lane_id();
      const float activation = row < share_.end ? shared_.activations[first + lane_id()] : 0;
      const u32 live = __ballot_sync(kAllLanes, activation != 0 ? 1 : 0);
      if (activation != 0) shared_.terms[count + __popc(live & lanes_below())] = {row, activation};
      count += __popc(live);
    }
    if (lane_id() == 0) shared_.count = count;
  }

  __device__ __forceinline__ Floats own_part() const {
    constexpr int kInFlight = kOwnQuads <= 2 ? 16 : 48 / kOwnQuads;
    float sums[Floats::kCount] = {};
    const int count = shared_.count;
#pragma unroll 1
    for (int first = 0; first < count; first += kInFlight) {
      Halves rows[kInFlight] = {};
#pragma unroll
      for (int n = 0; n < kInFlight; ++n) {
        if (first + n < count)
          rows[n] = Halves::load(value_ + i64{shared_.terms[first + n].row} * CHANNELS);
      }
#pragma unroll
      for (int n = 0; n < kInFlight; ++n) {
        if (first + n >= count) break;
        const float activation = shared_.terms[first + n].activation;
#pragma unroll
        for (int i = 0; i < Floats::kCount; ++i) sums[i] = fmaf(activation, rows[n](i), sums[i]);
      }
    }
    return Floats::of([&](int i) { return sums[i]; });
  }

  __device__ __forceinline__ void add_parts(int first, const Mailbox& mailbox) const {
    constexpr int kAtOnce = kTokenThreads / kAddedQuads;
    const int channel = first + thread_id() % kAddedQuads * 4;
    Quad parts[pieces(BLOCKS, kAtOnce)];
    mailbox.receive(parts, [&](int i) {
      const int block = i * kAtOnce + thread_id() / kAddedQuads;
      return block < BLOCKS ? layout().channel_mix_part(block) + channel : -1;
    });
    const Quad of_warp = Quad::of([&](int i) {
      float sum = 0;
#pragma unroll
      for (const Quad& part : parts) sum += part(i);
#pragma unroll
      for (int distance = 16; distance >= kAddedQuads; distance /= 2)
        sum += __shfl_xor_sync(kAllLanes, sum, distance);
      return sum;
    });
    if (lane_id() < kAddedQuads) shared_.of_warps[thread_id() / 32][lane_id()] = of_warp;
    sync_consumers();
    if (thread_id() < kAddedQuads) {
      mailbox.send(layout().channel_mix() + channel, Quad::of([&](int i) {
                     float sum = 0;
#pragma unroll
                     for (const auto& quads : shared_.of_warps) sum += quads[thread_id()](i);
                     return sum;
                   }));
    }
    if constexpr (4 * kAddedQuads * BLOCKS < CHANNELS) sync_consumers();
  }

  Shared& shared_;
  Share share_;
  const TYPE* value_;
};

}  // namespace hone::rwkv7_op
