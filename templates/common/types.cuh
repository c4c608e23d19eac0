// The types that instructions take. NVRTC has no <cstdint>, and the 16-bit floats are our own so
// that no kernel needs the toolkit's headers.
#pragma once

namespace hone {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using f32 = float;
using f64 = double;

struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};

/// The bits of a float that a TF32 product reads.
constexpr u32 kTf32Bits = 0xFFFFE000;

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <bool kFirst, class A, class B>
struct Choice {
  using Type = A;
};
template <class A, class B>
struct Choice<false, A, B> {
  using Type = B;
};
template <bool kFirst, class A, class B>
using Either = typename Choice<kFirst, A, B>::Type;

/// A 16x16 operand of a tensor-core product. Lane 4g + q holds two neighbouring 16-bit values in
/// each word: of rows g, g + 8, g and g + 8, from columns 2q, 2q, 2q + 8 and 2q + 8.
struct alignas(16) Fragment {
  u32 words[4];
};

/// A warp's 16 x kColumns part of a product. Of each 8 columns, lane 4g + q holds columns 2q and
/// 2q + 1 of row g, then the same of row g + 8.
template <int kColumns>
using Accumulator = float[kColumns / 8][4];

/// Which index of a wgmma's operand runs along the rows of its tile in shared memory.
enum class Major { k, mn };

/// One step of a wgmma's operand in shared memory, as the instruction takes it.
template <class T, Major kMajor>
struct MatrixDescriptor {
  u64 bits;
};

/// When L2 gives up what a copy brings: `first` is for data that nobody will read again.
enum class Eviction { normal, first, last };

/// TMA's description of a tensor, made by the host. Pass it as __grid_constant__.
struct alignas(128) TensorMap {
  u64 opaque[16];
};

}  // namespace hone
