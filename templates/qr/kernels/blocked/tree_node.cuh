// The rows of a panel that one block takes. plan/tsqr.hpp describes the tree.
#pragma once

#include "qr/kernels/blocked/real.cuh"

namespace hone::qr_op {

/// With no leaves the block is the root, and has all the rows. Leaves share those below the first
/// `width`, and each has at least that many.
struct TreeNode {
  u32 matrix = blockIdx.x;
  int leaf = 0;
  int first_row = 0;
  int rows;
  bool is_root;

  __device__ __forceinline__ TreeNode(int all_rows, int width, int leaves)
      : rows(all_rows), is_root(leaves == 0) {
    if (is_root) return;
    matrix = blockIdx.x / leaves;
    leaf = static_cast<int>(blockIdx.x % leaves);
    const int each = (all_rows - width) / leaves;
    const int longer = (all_rows - width) % leaves;
    first_row = width + leaf * each + min(leaf, longer);
    rows = each + (leaf < longer ? 1 : 0);
  }

  /// Whether Cholesky QR was tried on the panel, and has factored it.
  __device__ __forceinline__ bool is_spare(const int* is_done, int was_tried) const {
    return was_tried != 0 && is_done[matrix] != 0;
  }

  /// Where the node's square starts in its matrix's stack.
  __device__ __forceinline__ i64 place_in_stack(int width) const {
    return is_root ? 0 : i64{leaf + 1} * width * width;
  }
};

}  // namespace hone::qr_op
