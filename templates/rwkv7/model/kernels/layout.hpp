// Where a layer's weights and activations lie. Plans, kernels and the loader include this file.
#pragma once

#include "common/layout.hpp"
#include "rwkv7/kernels/layout.hpp"

namespace hone::rwkv7_op {

/// A layer's weights start with these, of C elements each. A norm's weight, its bias and the mixes
/// that follow it are neighbours.
enum class LayerVector {
  ln1_weight,
  ln1_bias,
  x_r,
  x_k,
  x_v,
  x_w,
  x_a,
  x_g,
  ln2_weight,
  ln2_bias,
  ffn_x_k,
  w0,
  a0,
  v0,
  k_k,
  k_a,
  r_k,
  lnx_weight,
  lnx_bias,
  count
};

/// After the vectors comes an int for each of these. The activation, and all that is linear in it,
/// is stored divided by 2 to that power, so that it cannot leave fp16's range. The first seven are
/// the mixes, in their order. `gate` is the sigmoid of the gate's branch.
enum class Exponent { r, k, v, w, a, g, ffn, gate, count };

/// One more int follows those. No pre-activation of the channel mix is over 2 to the power of that
/// plus kLeastKeyExponent. Zero says nothing.
constexpr int kKeySize = static_cast<int>(Exponent::count);
constexpr int kLeastKeyExponent = -16;

/// The low-rank branches, in the order of their weights and activations.
enum LowRank { kOfW, kOfA, kOfG, kOfV, kLowRanks };

/// The products of a layer and of the head. Each has one or more segments that run together.
enum class Product { inputs, low_rank, output, key, head };

/// How the skinny product's weights reach the registers: straight; with the next ones asked for in
/// L2; all through L2; or all through shared memory.
enum class Fetch { direct, ahead, l2, shared };

/// Of a row of weights in shared memory, so that two rows meet no bank twice.
constexpr int staged_row_bytes(int k) { return 2 * k | 64; }

/// What a warp of the skinny product sums over at a time. Ranks are padded to it with zeros.
constexpr int kSkinnySpan = 32;

/// A layer's state in one slot: the two shifts, and then each head's 64 by 64, in rows of C.
constexpr int kStateRows = 2 + kHead;

/// out[rows, n] = function(in[rows, k] weights[n, k]'). Activations are arrays of that kind one
/// after another, so each starts at `rows` times its first column.
struct Segment {
  int in_column;
  int out_column;
  int n;
  int k;
  long long weights;  ///< In elements from the layer's start, or the head's.
  Function function = Function::identity;
};

/// Segments of one shape, whose weights and activations follow one another.
struct SegmentGroup {
  Segment first;
  int members;
};

constexpr int kMostGroups = kLowRanks + 1;

/// Of the grouped GEMM: its stages, two tiles for each consumer's output, and the barriers.
constexpr int grouped_shared_bytes(int consumers, int columns, int stages) {
  return (stages * (consumers * kWarpgroupRows + columns) + 2 * consumers * kWarpgroupRows) *
             kSwizzleBytes +
         1024;
}

struct LayerLayout {
  int channels;
  int ffn;
  int ranks[kLowRanks];

  constexpr int ranks_before(int branch) const {
    int sum = 0;
    for (int i = 0; i < branch; ++i) sum += ranks[i];
    return sum;
  }
  /// Of r, k, v and the low-rank values together.
  constexpr int input_columns() const { return 3 * channels + ranks_before(kLowRanks); }

  // All weights are rows of C elements, or as many.
  constexpr long long row(int number) const { return 1LL * number * channels; }
  constexpr long long vector(LayerVector which) const { return row(static_cast<int>(which)); }
  constexpr long long exponents() const { return vector(LayerVector::count); }
  constexpr long long inputs() const { return exponents() + row(1); }
  constexpr long long low_rank() const { return inputs() + row(input_columns()); }
  constexpr long long output() const { return low_rank() + row(ranks_before(kLowRanks)); }
  constexpr long long key() const { return output() + row(channels); }
  constexpr long long value() const { return key() + row(ffn); }
  constexpr long long size() const { return value() + row(ffn); }

  static constexpr int segments(Product product) {
    return product == Product::inputs     ? 3 + kLowRanks
           : product == Product::low_rank ? kLowRanks
                                          : 1;
  }

  constexpr Segment segment(Product product, int index, int vocabulary) const {
    const int c = channels;
    if (product == Product::output) return {0, 0, c, c, output()};
    if (product == Product::key) return {0, 0, ffn, c, key()};
    if (product == Product::head) return {0, 0, vocabulary, c, 0};
    if (product == Product::low_rank)
      return {3 * c + ranks_before(index), index * c, c, ranks[index],
              low_rank() + row(ranks_before(index))};
    if (index < 3) return {index * c, index * c, c, c, inputs() + row(index * c)};
    const int branch = index - 3;
    const int column = 3 * c + ranks_before(branch);
    // The values' branch has no mix of its own.
    return {(branch == kOfV ? 2 : index) * c,
            column,
            ranks[branch],
            c,
            inputs() + row(column),
            branch == kOfW   ? Function::tanh
            : branch == kOfG ? Function::sigmoid
                             : Function::identity};
  }

  static constexpr int groups(Product product) {
    return product == Product::inputs ? kMostGroups : segments(product);
  }

  /// r, k and v are one, which comes last.
  constexpr SegmentGroup group(Product product, int index) const {
    if (product != Product::inputs) return {segment(product, index, 0), 1};
    if (index < kLowRanks) return {segment(product, 3 + index, 0), 1};
    return {segment(product, 0, 0), 3};
  }
};

/// Fills the rows that a ragged pass does not use. No caller's mistake is likely to be this id.
constexpr long long kPaddingToken = -0x70616464696E67;

/// What the token shift needs to know of a row.
struct alignas(8) RowPlace {
  int slot;      ///< Negative unless the row starts a sequence that has a slot.
  int last_row;  ///< Of its sequence.
};

/// The norms give each thread 8 channels.
constexpr int norm_threads(int channels) { return pieces(channels, 8 * 32) * 32; }

/// Of the kernels in unfused.cuh.
constexpr int kUnfusedVector = 4;
constexpr int kUnfusedThreads = 256;

/// With the fused kernel each token of a chunk also has its outputs there.
constexpr int kFusedTokenBytes = kTokenBytes + 4 * kHead;

}  // namespace hone::rwkv7_op
