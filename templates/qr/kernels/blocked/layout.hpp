// What the blocked method's plans and kernels must agree on. Both include this file.
#pragma once

namespace hone::qr_op {

/// The columns of a panel: one for each lane. A warp of qr_panel holds as many rows.
constexpr int kPanelWidth = 32;

/// The warps of qr_panel that share an SM, and so the most in a block. A thread holds 32 elements,
/// and needs about 50 registers more.
constexpr int most_panel_warps(int element_bytes) { return element_bytes == 4 ? 24 : 16; }

/// In a block of each kernel but qr_panel and qr_product.
constexpr int kBlockedWarps = 8;
constexpr int kBlockedThreads = 32 * kBlockedWarps;

/// A warp of qr_expand takes this many bytes of each column at a time.
constexpr int kExpandChunkBytes = 128;

constexpr int expand_shared_bytes(int element_bytes) {
  return kPanelWidth * (4 * kPanelWidth * element_bytes + kBlockedWarps * kExpandChunkBytes);
}

}  // namespace hone::qr_op
