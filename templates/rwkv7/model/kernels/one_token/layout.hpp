// What the persistent kernel for one token and its plan must agree on. Both include this file.
#pragma once

#include "rwkv7/model/kernels/layout.hpp"

namespace hone::rwkv7_op {

/// The warps that compute. One more keeps TMA busy.
constexpr int kTokenWarps = 8;
constexpr int kTokenThreads = 32 * kTokenWarps;

struct OneTokenLayout {
  LayerLayout layer;
  int blocks;

  constexpr int ranks() const { return layer.ranks_before(kLowRanks); }

  /// A stage holds this many rows of C weights. Every matrix but the head has a multiple of it.
  constexpr int stage_rows() const { return rows_within(8 << 10, layer.channels); }
  constexpr int stage_bytes() const {
    const int weights = stage_rows() * layer.channels;
    return 2 * (weights > ranks() ? weights : ranks());
  }
  /// Or it holds this many channels' rows of all four low-rank outputs.
  constexpr int lifted_rows() const { return rows_within(stage_bytes(), ranks()); }

  /// The most rows of the channel mix's key that a block has.
  constexpr int key_rows() const { return pieces(layer.ffn / stage_rows(), blocks) * stage_rows(); }

  constexpr int shared_bytes(int stages) const {
    constexpr int kOfFixedSize = 6 << 10;
    return stages * (stage_bytes() + 2 * kMbarrierBytes) + 4 * (layer.channels + ranks()) +
           12 * key_rows() + kOfFixedSize;
  }

  // Where the blocks' messages lie in their mailbox, in words. The projections come first.
  constexpr int heads_output() const { return layer.input_columns(); }
  constexpr int time_mix() const { return heads_output() + layer.channels; }
  constexpr int channel_mix() const { return time_mix() + layer.channels; }
  constexpr int channel_mix_part(int block) const {
    return channel_mix() + (1 + block) * layer.channels;
  }
  constexpr int mailbox_words() const { return channel_mix_part(blocks); }

 private:
  static constexpr int rows_within(int bytes, int width) {
    int rows = 8;
    while (rows > 1 && 2 * rows * width > bytes) rows /= 2;
    return rows;
  }
};

}  // namespace hone::rwkv7_op
