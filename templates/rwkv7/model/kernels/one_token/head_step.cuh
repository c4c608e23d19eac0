// One head's part of the time mix for one token: its low-rank outputs, the gates, wkv and its norm.
//
// Constants: STATE.
#pragma once

#include "rwkv7/model/kernels/head_gates.cuh"
#include "rwkv7/model/kernels/one_token/token_row.cuh"

namespace hone::rwkv7_op {

class HeadStep {
 public:
  struct Shared {
    SharedInput<kRanks> low_rank;
    alignas(16) float rkv[3][kHead];
    float lifted[kLowRanks][kHead];
    Token token;
    float y[kHead];
  };

  /// Starts to read all that does not depend on the token. `state` is the layer's first head's.
  __device__ __forceinline__ HeadStep(Shared& shared, int head, const TYPE* layer, STATE* state,
                                      float* first_values, bool is_first_layer)
      : shared_(shared),
        first_(head * kHead),
        rows_(state + first_ * kHead, 0),
        gates_(layer, CHANNELS, first_ + own_channel(), Unscaled{}),
        first_values_(first_values + first_ + own_channel()),
        is_first_layer_(is_first_layer),
        v_first_(is_first_layer || thread_id() >= 32 ? Pair{} : Pair::load(first_values_)) {
    rows_.load();
  }

  /// The whole block calls this.
  __device__ __forceinline__ void run(WeightConsumer& stream, const Mailbox& mailbox,
                                      bool keeps_state) {
    receive(mailbox);
    sync_consumers();
    lift(stream);
    sync_consumers();
    const bool has_gates = thread_id() < 32;
    Pair g = {};
    float bonus = 0;
    if (has_gates) {
      const auto of = [](const float* head) { return Pair::load(head + own_channel()); };
      const Pair r = of(shared_.rkv[0]);
      const Pair v = of(shared_.rkv[2]);
      if (is_first_layer_) v.store(first_values_);
      g = of(shared_.lifted[kOfG]);
      const WkvInputs<2> in = gates_.start(Projections<2, float>{
          r, of(shared_.rkv[1]), v, is_first_layer_ ? v : v_first_, of(shared_.lifted[kOfW]),
          of(shared_.lifted[kOfA]), g, of(shared_.lifted[kOfV])});
      bonus = in.bonus;
      put_token(shared_.token, own_channel(), r, in, 1);
    }
    sync_consumers();
    rows_.advance(&shared_.token, 1,
                  [&](int, const auto& y) { y.store(shared_.y + rows_.first_row()); });
    sync_consumers();
    if (has_gates) {
      const Pair output = gates_.finish(Pair::load(shared_.y + own_channel()),
                                        Pair::load(shared_.token.v + own_channel()), bonus, g, 0);
#pragma unroll
      for (int i = 0; i < 2; ++i)
        mailbox.send(layout().heads_output() + first_ + own_channel() + i, output(i));
    }
    if (keeps_state) rows_.store();
  }

 private:
  using Pair = Packed<float, 2>;

  __device__ __forceinline__ static int own_channel() { return 2 * lane_id(); }

  /// The head's r, k and v, and all the low-rank values.
  __device__ __forceinline__ void receive(const Mailbox& mailbox) const {
    constexpr int kOwn = 3 * kHead;
    constexpr int kQuads = pieces(kOwn + kRanks, 4 * kTokenThreads);
    Quad quads[kQuads];
    mailbox.receive(quads, [&](int quad) {
      const int at = first_channel(quad);
      return at < kOwn            ? at / kHead * CHANNELS + first_ + at % kHead
             : at < kOwn + kRanks ? 3 * CHANNELS + at - kOwn
                                  : -1;
    });
#pragma unroll
    for (int quad = 0; quad < kQuads; ++quad) {
      const int at = first_channel(quad);
      if (at < kOwn) {
        quads[quad].store(&shared_.rkv[at / kHead][at % kHead]);
      } else if (at < kOwn + kRanks) {
        shared_.low_rank.quad(at - kOwn) = quads[quad];
      }
    }
  }

  __device__ __forceinline__ void lift(WeightConsumer& stream) const {
    constexpr int kLanes = 32 / kLiftedRows;
    const int row = lane_id() / kLanes;
    const auto lane_sum = [&](const TYPE* stage, int branch) {
      const int before = layout().layer.ranks_before(branch);
      const int rank = layout().layer.ranks[branch];
      const TYPE* weights = stage + kLiftedRows * before + row * rank;
      float sums[1][2] = {};
#pragma unroll
      for (int first = 0; first < rank / 8; first += kLanes) {
        const int octet = first + lane_id() % kLanes;
        if (first + kLanes <= rank / 8 || octet < rank / 8)
          shared_.low_rank.multiply(sums, before / 8 + octet, weights + 8 * octet);
      }
      return sums[0][0] + sums[0][1];
    };
    stream.take(
        kHead / kLiftedRows,
        [&](const TYPE* stage) {
          return Packed<float, kLowRanks>::of([&](int branch) { return lane_sum(stage, branch); });
        },
        [&](int index, const Packed<float, kLowRanks>& parts) {
#pragma unroll
          for (int branch = 0; branch < kLowRanks; ++branch) {
            const float sum = sum_over_lanes<kLanes>(parts(branch));
            if (lane_id() % kLanes == 0) shared_.lifted[branch][index * kLiftedRows + row] = sum;
          }
        });
  }

  Shared& shared_;
  int first_;
  StateRows<STATE, kHead * kStateLanes / kTokenThreads> rows_;
  HeadGates<2> gates_;
  float* first_values_;
  bool is_first_layer_;
  Pair v_first_;
};

}  // namespace hone::rwkv7_op
