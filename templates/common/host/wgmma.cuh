// The host device's twin of ptx/wgmma.cuh. A product happens at the wait that covers it, so an
// accumulator read too early, or a tile released too early, makes a wrong result.
#pragma once

#include "common/host/block.cuh"
#include "common/host/mma.cuh"
#include "common/host/tma.cuh"

namespace hone::host {

inline constexpr char kProducts[] = "wgmma";

/// A matrix descriptor, read as the PTX manual lays out the swizzles of 32, 64 and 128 bytes.
template <class T>
struct SharedOperand {
  static constexpr int kK = 32 / sizeof(T);

  const u8* start = nullptr;
  int leading_bytes = 0;
  int stride_bytes = 0;
  Major major = Major::k;
  int span = 128;

  template <Major kMajor>
  HONE_HARDWARE static SharedOperand of(MatrixDescriptor<T, kMajor> descriptor, int extent) {
    const auto field = [&](int bit) {
      return static_cast<int>(descriptor.bits >> bit & 0x3FFF) * 16;
    };
    const int span = 256 >> (descriptor.bits >> 62);
    if (span == 256 || (descriptor.bits >> 46 & 0xFFFF) != 0)
      fault("a wgmma's operand lacks a swizzle of 32, 64 or 128 bytes");
    if (field(0) % (8 * span) >= span)
      fault("a wgmma's tile is not aligned to 8 rows, which is 1024 bytes in the 128-byte swizzle");
    const SharedOperand operand{dynamic_shared() + field(0), field(16), field(32), kMajor, span};
    // The lanes share out the 16-byte units.
    constexpr int kUnit = 16 / sizeof(T);
    for (int at = lane() * kUnit; at < extent * kK; at += kWarpSize * kUnit) {
      const u8* unit = kMajor == Major::k ? operand.address(at / kK, at % kK)
                                          : operand.address(at % extent, at / extent);
      check_bounds(unit, 16, false);
      check_fenced(unit, 16, false);
    }
    return operand;
  }

  HONE_HARDWARE const u8* address(int mn, int k) const {
    constexpr int kBytes = sizeof(T);
    const int offset = major == Major::k ? mn / 8 * stride_bytes + mn % 8 * span + k * kBytes
                                         : mn * kBytes / span * leading_bytes + mn * kBytes % span +
                                               k / 8 * stride_bytes + k % 8 * span;
    return swizzle(start + offset, span);
  }

  HONE_HARDWARE float operator()(int mn, int k) const {
    if constexpr (kSame<T, float>) {
      return as_tf32(*reinterpret_cast<const u32*>(address(mn, k)));
    } else {
      return widen<T>(*reinterpret_cast<const u16*>(address(mn, k)));
    }
  }
};

/// What one lane passes to a wgmma. With a in registers, `shared_a` has no start.
template <class T>
struct WgmmaIssue {
  float* acc;
  int octets;
  Fragment a;
  SharedOperand<T> shared_a;
  SharedOperand<T> b;

  /// One warp's quarter of the product.
  struct Product {
    WgmmaIssue first;
    int first_row;
    LeftOperand a;
    float* acc[kWarpSize];

    HONE_HARDWARE void run() const {
      constexpr int kK = SharedOperand<T>::kK;
      LeftOperand left;
      __real_memmove(&left, &a, sizeof a);  // A plain copy would be checked as the kernel's own.
      for (int i = 0; i < 16 * kK && first.shared_a.start != nullptr; ++i)
        left.values[i / kK][i % kK] = first.shared_a(first_row + i / kK, i % kK);
      for (int octet = 0; octet < first.octets; ++octet) {
        float b[16][8] = {};
        for (int i = 0; i < 8 * kK; ++i) b[i / 8][i % 8] = first.b(8 * octet + i % 8, i / 8);
        for (int lane = 0; lane < kWarpSize; ++lane) left.multiply(lane, b, acc[lane] + 4 * octet);
      }
    }
  };

  HONE_HARDWARE static void combine(WgmmaIssue* const* lanes) {
    Product product = {*lanes[0], block->thread / kWarpSize % 4 * 16};
    for (int lane = 0; lane < kWarpSize; ++lane) {
      product.acc[lane] = lanes[lane]->acc;
      product.a.template take<T>(lane, lanes[lane]->a);
    }
    defer(warp_queue(kProducts), product);
  }
};

struct WgmmaCommit {
  HONE_HARDWARE static void combine(WgmmaCommit* const* /*lanes*/) {
    block->commit(warp_queue(kProducts));
  }
};

struct WgmmaWait {
  int pending;

  HONE_HARDWARE static void combine(WgmmaWait* const* lanes) {
    const Queue products = warp_queue(kProducts);
    block->complete(products, block->last_commit(products) - lanes[0]->pending);
  }
};

}  // namespace hone::host

namespace hone {

template <int kOctets>
void pin_registers(float (&/*acc*/)[kOctets][4]) {}

inline void wgmma_fence() {}

HONE_HARDWARE void wgmma_commit() { host::with_whole_warp("wgmma_commit", host::WgmmaCommit{}); }

template <int kPending>
HONE_HARDWARE void wgmma_wait() {
  host::with_whole_warp("wgmma_wait", host::WgmmaWait{kPending});
}

template <bool kAdds = true, class T, int kOctets, Major kB>
HONE_HARDWARE void wgmma(float (&acc)[kOctets][4], const Fragment& a, MatrixDescriptor<T, kB> b) {
  if constexpr (!kAdds) __real_memset(acc, 0, sizeof acc);
  using Operand = host::SharedOperand<T>;
  host::with_whole_warp("wgmma",
                        host::WgmmaIssue<T>{acc[0], kOctets, a, {}, Operand::of(b, 8 * kOctets)});
}

template <class T, int kOctets, Major kA, Major kB>
HONE_HARDWARE void wgmma(float (&acc)[kOctets][4], MatrixDescriptor<T, kA> a,
                         MatrixDescriptor<T, kB> b) {
  using Operand = host::SharedOperand<T>;
  host::with_whole_warp(
      "wgmma",
      host::WgmmaIssue<T>{acc[0], kOctets, {}, Operand::of(a, 64), Operand::of(b, 8 * kOctets)});
}

}  // namespace hone
