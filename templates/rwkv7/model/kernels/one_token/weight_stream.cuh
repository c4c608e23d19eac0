// A block's share of all the weights, as one stream through a ring of stages in shared memory.
//
// The producer depends on no activation, so it runs ahead across the products and the layers, and
// memory stays busy while the blocks wait for each other. The warps take the stages in turn.
//
// Constants: TYPE; CHANNELS, FFN and the four RANK_*; BLOCKS; STAGES; COPIES, the most in flight.
#pragma once

#include "common/pipeline/ring.cuh"
#include "rwkv7/model/kernels/one_token/layout.hpp"

#ifdef HONE_HOST
#include "common/host/bulk_load_once.cuh"
#else
#include "common/ptx/bulk_load_once.cuh"
#endif

namespace hone::rwkv7_op {

__device__ __forceinline__ constexpr OneTokenLayout layout() {
  return {{CHANNELS, FFN, {RANK_W, RANK_A, RANK_G, RANK_V}}, BLOCKS};
}

constexpr int kHeads = CHANNELS / kHead;
constexpr int kRanks = layout().ranks();
constexpr int kStageRows = layout().stage_rows();
constexpr int kLiftedRows = layout().lifted_rows();

// A stage then always has the same warp, which cannot miss a phase of its barrier.
static_assert(STAGES % kTokenWarps == 0 && COPIES <= STAGES);

struct StreamShared {
  alignas(128) TYPE stages[STAGES][layout().stage_bytes() / 2];
  Ring<STAGES> ring;
};

__device__ __forceinline__ int block_id() { return static_cast<int>(blockIdx.x); }

/// This block's rows of a matrix. They start at a multiple of kStageRows.
struct Share {
  int first;
  int end;

  __device__ __forceinline__ static Share even(int rows) {
    const auto start = [&](int block) {
      return static_cast<int>(i64{pieces(rows, kStageRows)} * block / BLOCKS) * kStageRows;
    };
    return {start(block_id()), min(start(block_id() + 1), rows)};
  }

  /// Of the output projection. Blocks that have a head get fewer, for its low-rank weights.
  __device__ __forceinline__ static Share of_output() {
    constexpr int kStages = CHANNELS / kStageRows;
    if constexpr (kHeads >= BLOCKS) {
      return even(CHANNELS);
    } else {
      constexpr int kLeft =
          (kStages + kHeads * (kHead / kLiftedRows)) / BLOCKS - kHead / kLiftedRows;
      constexpr int kWithHead = kLeft > 0 ? kLeft : 0;
      const auto start = [](int block) {
        const int shared = (kStages - kHeads * kWithHead) * max(block - kHeads, 0);
        return (min(block, kHeads) * kWithHead + shared / (BLOCKS - kHeads)) * kStageRows;
      };
      return {start(block_id()), start(block_id() + 1)};
    }
  }
};

/// One thread's.
class WeightProducer {
 public:
  __device__ __forceinline__ explicit WeightProducer(StreamShared& shared) : shared_(shared) {}

  __device__ __forceinline__ void push_rows(const TYPE* matrix, Share share) {
#pragma unroll 1
    for (int row = share.first; row < share.end; row += kStageRows) {
      const int bytes = 2 * min(kStageRows, share.end - row) * CHANNELS;
      push(bytes, [&](TYPE* stage, Mbarrier& full) {
        bulk_load_once(stage, matrix + i64{row} * CHANNELS, bytes, full);
      });
    }
  }

  /// A stage has the four branches' rows one after another.
  __device__ __forceinline__ void push_low_rank(const TYPE* layer, int head) {
#pragma unroll 1
    for (int row = head * kHead; row < (head + 1) * kHead; row += kLiftedRows) {
      push(2 * kLiftedRows * kRanks, [&](TYPE* stage, Mbarrier& full) {
#pragma unroll
        for (int branch = 0; branch < kLowRanks; ++branch) {
          const Segment of = layout().layer.segment(Product::low_rank, branch, 0);
          bulk_load_once(stage + kLiftedRows * layout().layer.ranks_before(branch),
                         layer + of.weights + row * of.k, 2 * kLiftedRows * of.k, full);
        }
      });
    }
  }

 private:
  /// More copies than keep memory busy would only make the blocks' messages queue behind them.
  template <class Load>
  __device__ __forceinline__ void push(int bytes, Load load) {
    const RingPosition<STAGES> oldest = next_.after(STAGES - COPIES);
    shared_.ring.wait_until_full({oldest.stage, oldest.phase - 1});
    shared_.ring.wait_until_empty(next_);
    shared_.ring.full(next_).arrive_expecting(bytes);
    load(shared_.stages[next_.stage], shared_.ring.full(next_));
    next_ = next_.after(1);
  }

  StreamShared& shared_;
  RingPosition<STAGES> next_;
};

/// Each warp has one, and all make the same calls.
class WeightConsumer {
 public:
  __device__ __forceinline__ explicit WeightConsumer(StreamShared& shared)
      : shared_(shared), turn_(warp_id()), next_{turn_, 0} {}

  /// Calls finish(i, read(its weights)) for this warp's among the next `count` stages.
  template <class Read, class Finish>
  __device__ __forceinline__ void take(int count, Read read, Finish finish) {
#pragma unroll 1
    for (; turn_ < count; turn_ += kTokenWarps) {
      shared_.ring.wait_until_full(next_);
      const auto result = read(shared_.stages[next_.stage]);
      fence_shared_for_async();
      shared_.ring.release(next_.stage);
      next_ = next_.after(kTokenWarps);
      finish(turn_, result);
    }
    turn_ -= count;
  }

 private:
  StreamShared& shared_;
  int turn_;  ///< How many stages come before this warp's next.
  RingPosition<STAGES> next_;
};

}  // namespace hone::rwkv7_op
