// Sizes that the pair layers' plans and kernels share.
#pragma once

#include "common/layout.hpp"

namespace hone::pair_op {

enum class Pipeline { mma, wgmma };

/// What makes the MLP kernel's hidden values. `gate` is a sigmoid times the attention's output.
enum class Activation { swiglu, relu, gate };

/// What the front writes: the pair bias, the heads' q, k and v, or both.
enum class Projections { bias, heads, both };

constexpr int kBarrierBytes = 1024;  ///< After the tiles, whose alignment it has.

/// With wgmma the producer has a warpgroup, since registers are handed over by warpgroups.
constexpr int block_threads(Pipeline pipeline, int consumers) {
  return consumers * kWarpgroupThreads + (pipeline == Pipeline::wgmma ? kWarpgroupThreads : 32);
}

/// The attention kernel takes this many queries by this many keys at a time.
constexpr int kSide = kWarpgroupRows;
constexpr int kMaskTileBytes = kSide * kStepK * 2;

struct AttentionLayout {
  int width;
  int bias_bytes;  ///< Of an element.
  int consumers;
  int rows;
  int parts;  ///< As in parts.cuh.

  constexpr int head_tile_bytes() const { return parts * kSide * width * 2; }
  constexpr int bias_tile_bytes() const { return kSide * kSide * bias_bytes; }

  constexpr int shared_bytes(int key_stages, int query_stages) const {
    const int key_stage =
        2 * rows * head_tile_bytes() + consumers * bias_tile_bytes() + kMaskTileBytes;
    return key_stages * key_stage + query_stages * consumers * rows * head_tile_bytes() +
           kBarrierBytes;
  }
};

constexpr int kLaneChannels = 8;   ///< A lane loads and stores this many neighbours at a time,
constexpr int kQuadChannels = 32;  ///< and the four lanes that share a row this many.
constexpr int kFrontChunk = 64;    ///< The columns of one of the front's products.

/// The width at which a head is computed. Its other channels are zeros.
constexpr int padded_width(int width) { return width <= 16 ? 16 : width <= 32 ? 32 : 64; }

/// A layer's weights as pack_weights.cuh leaves them: for each part the MLP's tiles and the
/// front's, then a table of floats. Each tile is an image of shared memory.
struct WeightLayout {
  int dim;
  int hidden;  ///< For attention, the heads times their padded width.
  Activation activation;
  int chunk;    ///< Hidden channels for each product.
  int columns;  ///< Channels of y for each pass over the hidden ones.
  int parts;    ///< As in parts.cuh.

  constexpr int padded_dim() const { return pieces(dim, kTileK) * kTileK; }
  constexpr int passes() const { return padded_dim() / columns; }
  constexpr int chunks() const { return pieces(hidden, chunk); }
  constexpr int up_rows() const { return activation == Activation::swiglu ? 2 * chunk : chunk; }
  constexpr int up_bytes() const { return up_rows() * padded_dim() * 2; }
  constexpr int down_bytes() const { return columns * chunk * 2; }
  constexpr int chunk_bytes() const { return up_bytes() + down_bytes(); }
  /// A stage has one part of one chunk's down tile, and of the next one's up tile.
  constexpr int mlp_loads() const { return parts * passes() * (chunks() + 1); }
  /// See PARKS in mlp.cuh.
  constexpr int parked_channels() const { return parts == 1 ? kQuadChannels : padded_dim(); }

  /// The first has the pair bias, and the others q, k and v.
  constexpr int front_chunks() const {
    return activation == Activation::gate ? 1 + pieces(3 * hidden, kFrontChunk) : 0;
  }
  constexpr int front_loads(Projections projections) const {
    return parts * (projections == Projections::bias    ? 1
                    : projections == Projections::heads ? front_chunks() - 1
                                                        : front_chunks());
  }
  constexpr int front_chunk_bytes() const { return kFrontChunk * padded_dim() * 2; }

  constexpr int front_offset() const { return passes() * chunks() * chunk_bytes(); }
  constexpr int part_bytes() const { return front_offset() + front_chunks() * front_chunk_bytes(); }
  constexpr int table_offset() const { return parts * part_bytes(); }

  // Where the table has what. It starts with the norm's weight.
  constexpr int norm_bias() const { return padded_dim(); }
  constexpr int down_bias() const { return 2 * padded_dim(); }
  constexpr int up_bias() const { return 3 * padded_dim(); }
  constexpr int front_bias() const { return up_bias() + chunks() * up_rows(); }
  constexpr int table_floats() const { return front_bias() + front_chunks() * kFrontChunk; }

  constexpr int bytes() const { return table_offset() + 4 * table_floats(); }
};

}  // namespace hone::pair_op
