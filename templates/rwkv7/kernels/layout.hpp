// What the RWKV-7 plans and kernels must agree on. Both include this file.
#pragma once

namespace hone::rwkv7_op {

constexpr int kHead = 64;

/// The lanes that share a row of wkv's state. It is fixed, so every config sums in one order.
constexpr int kStateLanes = 8;
/// Of one token of one head, in shared memory.
constexpr int kTokenBytes = 6 * kHead * 4;

/// The tokens that the chunked wkv takes at a time.
constexpr int kWkvChunk = 16;

/// A chunk's operands take 20 KiB. Its decays and the barriers follow those of all the stages.
constexpr int chunked_wkv_shared_bytes(int stages) { return (20 * stages + 1 + stages / 4) << 10; }

/// How sigmoid and tanh are found: from ex2 and rcp, or by the tanh instruction alone.
enum class Precision { fine, rough };

enum class Function { identity, relu_square, tanh, sigmoid };

/// Where a sequence's tokens and its state are. With no slot it has no length either.
struct alignas(16) Sequence {
  int first_row;
  int length;
  int slot;
};

}  // namespace hone::rwkv7_op
