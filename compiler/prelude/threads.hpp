// Thread indices, barriers, shuffles and votes.
#pragma once

#include "compiler/prelude/block.hpp"
#include "compiler/prelude/vectors.hpp"

namespace hone::host {

template <Index Block::*kMember>
HONE_HARDWARE uint3 read_index() {
  const Index& index = block->*kMember;
  return {index.x, index.y, index.z};
}

HONE_HARDWARE Tally sync_block(bool vote) { return block->barrier(0, 0, vote); }

/// Does a warp operation: Lane::combine gets what every lane passed.
template <class Lane>
HONE_HARDWARE void converge(unsigned mask, const char* name, Lane& mine) {
  block->converge(mask, name, reinterpret_cast<Block::Combine>(&Lane::combine), &mine);
}

template <class T>
struct Shuffle {
  T value;
  int source;
  T result;

  HONE_HARDWARE static void combine(Shuffle* const* lanes) {
    for (int i = 0; i < kWarpSize; ++i) {
      if (lanes[i] == nullptr) continue;
      // From a lane that takes no part the GPU gives an undefined value.
      if (const Shuffle* source = lanes[lanes[i]->source]) {
        lanes[i]->result = source->value;
      } else {
        __builtin_memset(&lanes[i]->result, kPoison, sizeof(T));
      }
    }
  }
};

/// `source` counts from the start of this lane's segment. Outside that, a lane keeps its own value.
template <class T>
T shuffle(unsigned mask, T value, int source, int width) {
  const int start = lane() / width * width;
  Shuffle<T> mine{value, source >= 0 && source < width ? start + source : lane(), value};
  converge(mask, "a warp shuffle", mine);
  return mine.result;
}

/// Shows every lane the values of all.
struct Gather {
  long long value;
  unsigned present = 0;
  long long values[kWarpSize];

  HONE_HARDWARE static void combine(Gather* const* lanes) {
    for (int to = 0; to < kWarpSize; ++to) {
      for (int from = 0; from < kWarpSize && lanes[to] != nullptr; ++from) {
        if (lanes[from] == nullptr) continue;
        lanes[to]->present |= 1U << from;
        lanes[to]->values[from] = lanes[from]->value;
      }
    }
  }
};

/// Folds the values of the lanes in `mask`: fold(total, value, lane).
template <class Total, class Fold>
Total fold_lanes(unsigned mask, long long value, Total total, Fold fold) {
  Gather mine{value};
  converge(mask, "a warp vote", mine);
  for (int from = 0; from < kWarpSize; ++from) {
    if ((mine.present >> from & 1) != 0) total = fold(total, mine.values[from], from);
  }
  return total;
}

inline unsigned lanes_with(unsigned mask, long long value, long long wanted) {
  return fold_lanes(mask, value, 0U, [=](unsigned found, long long other, int from) {
    return other == wanted ? found | 1U << from : found;
  });
}

}  // namespace hone::host

#define threadIdx (::hone::host::read_index<&::hone::host::Block::thread_index>())
#define blockIdx (::hone::host::read_index<&::hone::host::Block::block_index>())
#define blockDim (::hone::host::read_index<&::hone::host::Block::block_size>())
#define gridDim (::hone::host::read_index<&::hone::host::Block::grid_size>())
constexpr int warpSize = hone::host::kWarpSize;

inline void __syncthreads() { hone::host::sync_block(false); }
inline int __syncthreads_count(int predicate) {
  return hone::host::sync_block(predicate != 0).votes;
}
inline int __syncthreads_or(int predicate) { return __syncthreads_count(predicate) > 0 ? 1 : 0; }
inline int __syncthreads_and(int predicate) { return 1 - __syncthreads_or(predicate == 0 ? 1 : 0); }

HONE_HARDWARE void __syncwarp(unsigned mask = ~0U) {
  hone::host::block->converge(mask, "__syncwarp", nullptr, nullptr);
}
/// Lanes run on their own here, which CUDA allows.
inline unsigned __activemask() { return 1U << hone::host::lane(); }

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  return hone::host::shuffle(mask, value, source & (width - 1), width);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  return hone::host::shuffle(mask, value, hone::host::lane() % width - static_cast<int>(delta),
                             width);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  return hone::host::shuffle(mask, value, hone::host::lane() % width + static_cast<int>(delta),
                             width);
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize) {
  // It may read an earlier segment, but not a later one.
  const int lane = hone::host::lane();
  const int source = (lane ^ bits) / width <= lane / width ? lane ^ bits : lane;
  return hone::host::shuffle(mask, value, source, warpSize);
}

inline unsigned __ballot_sync(unsigned mask, int predicate) {
  return hone::host::lanes_with(mask, predicate != 0 ? 1 : 0, 1);
}
inline int __any_sync(unsigned mask, int predicate) {
  return __ballot_sync(mask, predicate) != 0 ? 1 : 0;
}
inline int __all_sync(unsigned mask, int predicate) {
  return 1 - __any_sync(mask, predicate == 0 ? 1 : 0);
}
inline unsigned __match_any_sync(unsigned mask, long long value) {
  return hone::host::lanes_with(mask, value, value);
}

template <class T>
T __reduce_add_sync(unsigned mask, T value) {
  return hone::host::fold_lanes(mask, value, T{0}, [](T sum, T other, int) { return sum + other; });
}
template <class T>
T __reduce_min_sync(unsigned mask, T value) {
  return hone::host::fold_lanes(mask, value, value, [](T a, T b, int) { return b < a ? b : a; });
}
template <class T>
T __reduce_max_sync(unsigned mask, T value) {
  return hone::host::fold_lanes(mask, value, value, [](T a, T b, int) { return b > a ? b : a; });
}
inline unsigned __reduce_and_sync(unsigned mask, unsigned value) {
  return hone::host::fold_lanes(mask, value, ~0U, [](auto a, auto b, int) { return a & b; });
}
inline unsigned __reduce_or_sync(unsigned mask, unsigned value) {
  return hone::host::fold_lanes(mask, value, 0U, [](auto a, auto b, int) { return a | b; });
}
inline unsigned __reduce_xor_sync(unsigned mask, unsigned value) {
  return hone::host::fold_lanes(mask, value, 0U, [](auto a, auto b, int) { return a ^ b; });
}

// Memory is always coherent here.
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __threadfence_system() {}

inline long long clock64() {
  static long long ticks = 0;
  return ticks += 1000;
}

HONE_HARDWARE void __nanosleep(unsigned /*nanoseconds*/) { hone::host::block->yield(); }
[[noreturn]] inline void __trap() { hone::host::fault("the kernel called __trap()"); }
