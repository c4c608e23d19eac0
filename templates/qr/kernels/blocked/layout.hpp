// What the blocked method's plans and kernels must agree on. Both include this file.
#pragma once

namespace hone::qr_op {

/// The most columns of a panel: one for each lane.
constexpr int kPanelWidth = 32;

/// A thread of qr_panel holds so many columns, of up to so many rows.
constexpr int kHeldColumns = 4;
constexpr int kMostHeldRows = 16;

/// The warps of qr_panel that share an SM, and so the most in a block. A thread needs as many
/// registers again as its elements take.
constexpr int most_panel_warps(int element_bytes) { return element_bytes == 4 ? 16 : 8; }

/// `width` is a power of two, and at least kHeldColumns.
constexpr int most_node_rows(int warps, int width) {
  return warps * 32 * kHeldColumns / width * kMostHeldRows;
}

/// Enough for PanelShared: two exchanges among the warps, and two squares with a few more columns.
constexpr int panel_shared_bytes(int warps, int width, int element_bytes) {
  return 2 * (warps * (width + 32 + 4) + width * (width + 3)) * element_bytes;
}

/// Of qr_gram and qr_divide, and the rows that a warp of the latter takes at a time.
constexpr int kGramWarps = 16;
constexpr int kDivideWarps = 4;
constexpr int divide_chunk_rows(int element_bytes) { return 128 / element_bytes; }

/// Of a block of qr_gather.
constexpr int kGatherRows = 128;

/// In a block of each other kernel but the products.
constexpr int kBlockedWarps = 8;
constexpr int kBlockedThreads = 32 * kBlockedWarps;

}  // namespace hone::qr_op
