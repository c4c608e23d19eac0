// Sizes and offsets that TriMul's plan and its kernels must agree on. Both include this file.
//
// A kernel works on a window of the pairs (i, j), padded to sides that are multiples of 16 and
// numbered row by row. A tile is 64 such pairs, and a plane is one channel of all of them.
#pragma once

#include "trimul/kernels/stream_layout.hpp"
#include "trimul/kernels/weight_layout.hpp"

namespace hone::trimul_op {

/// The planes hold a and b scaled to at most kPlaneBound, and t times kProductScale / n. So no
/// weights can make any of them overflow fp16, and typical values stay far above its subnormals.
constexpr float kPlaneBound = 0x1p15F;
constexpr float kProductScale = 0x1p-16F;

/// Of all the samples that a kernel takes at once, so that an int can number them.
constexpr int kMostPairs = 1 << 30;
constexpr int kMaxDim = 1024;
constexpr int kMaxHidden = 256;
constexpr int kPackThreads = 256;
constexpr int kMostRescaleThreads = 1024;
constexpr int kMaskParts = 128;  ///< The most blocks that search one mask for its largest value.
constexpr int kSmallChunk = 64;
constexpr int kLargeChunk = 128;

/// When the front reads x: for each chunk, once for each tile, or once and a tile ahead.
enum class Input { reread, hold, ahead };

/// What the packed weights depend on.
struct Form {
  int dim;
  int hidden;
  bool gates_after;
  int run;    ///< The elements of x or y in 16 bytes, which a lane moves at once.
  int parts;  ///< As in WeightStream.

  /// Of a row of x, padded to whole runs for a quad.
  constexpr int k() const { return pieces(dim, 4 * run) * 4 * run; }
  constexpr int gate_width() const { return gates_after ? k() : hidden; }
  constexpr int gate_steps() const { return pieces(gate_width(), kStepK); }
  constexpr int hidden_steps() const { return pieces(hidden, kStepK); }
  /// Whether the kernels that stream pairs can take it, and have the registers.
  constexpr bool streams() const {
    return parts == 1 && dim % kPanel == 0 && hidden % kPanel == 0 && dim <= 384 &&
           dim + hidden <= 512;
  }
};

/// The packed weights start with this.
struct alignas(16) PackedHeader {
  float bound[2][kMaxHidden];  ///< No unmasked value of a channel of a, or of b, is larger.
  float norm_weight[kMaxHidden];
  float norm_bias[kMaxHidden];
  float epsilon;
};

/// After the header come the weights in each packing, so that any config can use them: those of a,
/// of b, of the output gate and of the output; then a bias for each of their rows; then what 1
/// stands for in each of the output's, and with two parts in each of the others'. In a chunk of a
/// or b, 8 rows of the projection alternate with the 8 rows of their gates, so that a value and its
/// gate end up in the same thread.
struct Packing {
  Form form;
  int chunk_rows;
  /// For the kernels that stream pairs, whose columns are not permuted as column_at() says. Each
  /// row that meets x then sums to its bias over kNormOffset, or to zero for the output gate.
  bool is_streamed = false;

  constexpr int chunk_channels() const { return chunk_rows / 2; }
  constexpr int side_chunks() const { return pieces(form.hidden, chunk_channels()); }
  constexpr int gate_chunks() const { return pieces(form.gate_width(), chunk_rows); }
  constexpr int first_gate_chunk() const { return 2 * side_chunks(); }
  constexpr int first_out_chunk() const { return first_gate_chunk() + gate_chunks(); }
  constexpr int rows() const { return first_out_chunk() * chunk_rows + of_t().rows(); }

  constexpr WeightStream of_x(int chunks, int stages = 0, int stage_k_tiles = 1) const {
    return {chunks, chunk_rows, form.k(), stages, stage_k_tiles, form.parts};
  }
  constexpr WeightStream of_t(int stages = 0) const {
    return {pieces(form.dim, chunk_rows), chunk_rows, form.hidden, stages, 1, form.parts};
  }

  constexpr int start() const {
    if (is_streamed) return Packing{form, kLargeChunk}.end();
    return chunk_rows == kSmallChunk ? pieces(sizeof(PackedHeader), 128) * 128
                                     : Packing{form, kSmallChunk}.end();
  }
  /// For chunks up to the output's first.
  constexpr int weight_offset(int chunk) const { return start() + of_x(chunk).bytes(); }
  constexpr int bias_offset(int chunk) const {
    return weight_offset(first_out_chunk()) + of_t().bytes() + chunk * chunk_rows * 4;
  }
  constexpr int unit_offset() const { return bias_offset(0) + rows() * 4; }
  constexpr int x_unit_offset(int chunk) const {
    return unit_offset() + (of_t().rows() + chunk * chunk_rows) * 4;
  }
  constexpr int end() const { return x_unit_offset(form.parts == 1 ? 0 : first_out_chunk()); }
  /// A kernel keeps the biases of its rows of x, and with two parts their units after them.
  constexpr int table_bytes(int rows) const { return rows * form.parts * 4; }
};

constexpr Packing streamed_packing(const Form& form) { return {form, kPanel, true}; }

/// The floats that the streamed back keeps in shared memory.
constexpr int back_table_bytes(const Form& form, int consumers) {
  const int of_norm = form.gates_after ? 0 : 2 * form.hidden;
  return 4 * (form.gate_width() + 2 * form.dim + of_norm + consumers * form.hidden);
}

constexpr int packed_bytes(const Form& form) {
  return (form.streams() ? streamed_packing(form) : Packing{form, kLargeChunk}).end();
}

/// Sets of packings have these bits.
constexpr int kSmallPacking = 1;
constexpr int kLargePacking = 2;
constexpr int kStreamedPacking = 4;

/// Of one packing, or 0 if it is not in the set.
constexpr int packed_rows(const Form& form, int packing, int set) {
  if ((set & packing) == 0) return 0;
  if (packing == kStreamedPacking) return streamed_packing(form).rows();
  return Packing{form, packing == kSmallPacking ? kSmallChunk : kLargeChunk}.rows();
}

/// A warp takes a row, and the last block the header.
constexpr int pack_blocks(const Form& form, int set) {
  const int rows = packed_rows(form, kSmallPacking, set) + packed_rows(form, kLargePacking, set) +
                   packed_rows(form, kStreamedPacking, set);
  return rows / (kPackThreads / 32) + 1;
}

struct FrontLayout {
  Packing packing;
  int sides;  ///< Both a and b, or one of them.
  bool stores_gate;
  int max_stages;
  int stage_k_tiles;
  int warpgroups;

  constexpr int plane_chunks() const { return sides * packing.side_chunks(); }
  constexpr WeightStream stream() const {
    return packing.of_x(plane_chunks() + (stores_gate ? packing.gate_chunks() : 0), max_stages,
                        stage_k_tiles);
  }

  // Shared memory: the ring, two staging tiles for each warpgroup, the biases, the ring's barriers.
  constexpr int staging_bytes() const { return packing.chunk_channels() * kSwizzleBytes; }
  constexpr int staging_offset() const { return stream().ring_bytes(); }
  constexpr int bias_offset() const { return staging_offset() + warpgroups * 2 * staging_bytes(); }
  constexpr int barrier_offset() const {
    return bias_offset() + packing.table_bytes(stream().rows());
  }
  constexpr int shared_bytes() const { return barrier_offset() + stream().barrier_bytes(); }
};

struct BackLayout {
  Packing packing;
  int max_stages;
  int max_gate_stages;  ///< 0 if the front has stored the gate.
  int warpgroups;

  constexpr WeightStream stream() const { return packing.of_t(max_stages); }
  constexpr WeightStream gate_stream() const {
    return packing.of_x(max_gate_stages > 0 ? packing.gate_chunks() : 0, max_gate_stages);
  }
  constexpr int padded_hidden() const { return packing.form.hidden_steps() * kStepK; }
  constexpr int gate_rows() const { return packing.gate_chunks() * packing.chunk_rows; }

  // Shared memory: both rings, a tile of t for each warpgroup unless t is fp32, the layer norm's
  // weight and bias and each warpgroup's units of t, the gate's biases, the output's units and
  // biases, both rings' barriers, a barrier for each tile.
  constexpr int tile_bytes() const {
    return packing.form.parts == 1 ? padded_hidden() * kSwizzleBytes : 0;
  }
  constexpr int gate_ring_offset() const { return stream().ring_bytes(); }
  constexpr int tile_offset() const { return gate_ring_offset() + gate_stream().ring_bytes(); }
  constexpr int table_offset() const { return tile_offset() + warpgroups * tile_bytes(); }
  constexpr int bias_offset() const {
    return table_offset() + (2 + warpgroups) * padded_hidden() * 4;
  }
  constexpr int output_offset() const { return bias_offset() + packing.table_bytes(gate_rows()); }
  constexpr int barrier_offset() const { return output_offset() + stream().rows() * 8; }
  constexpr int gate_barrier_offset() const { return barrier_offset() + stream().barrier_bytes(); }
  constexpr int tile_barrier_offset() const {
    return gate_barrier_offset() + gate_stream().barrier_bytes();
  }
  constexpr int shared_bytes() const { return tile_barrier_offset() + warpgroups * kMbarrierBytes; }
};

}  // namespace hone::trimul_op
