// Each primitive of templates/common at work, with all that it produces written out.
#include "common/kernels.cuh"
#include "common/mma/full_precision.cuh"
#include "common/primitives.cuh"
#include "common/thread.cuh"
#include "pair/kernels/operand_tile.cuh"

#ifdef HONE_HOST
#include "common/host/bulk_load_once.cuh"
#include "common/host/relaxed.cuh"
#include "common/host/wgmma_overwrite.cuh"
#else
#include "common/ptx/bulk_load_once.cuh"
#include "common/ptx/relaxed.cuh"
#include "common/ptx/wgmma_overwrite.cuh"
#endif

namespace hone {

/// The input is 16 KiB of fp16; this copies it to shared memory.
__device__ u8* stage_input(const uint4* in) {
  auto* units = reinterpret_cast<uint4*>(dynamic_shared());
  for (int i = thread_id(); i < 1024; i += 128) units[i] = load_once(in + i);
  return dynamic_shared();
}

__device__ void write_back(uint4* out, const u8* shared) {
  for (int i = thread_id(); i < 1024; i += 128) out[i] = reinterpret_cast<const uint4*>(shared)[i];
}

/// The input's words are taken as floats.
extern "C" __global__ void conversions(uint4* out, const uint4* in) {
  for (int i = thread_id(); i < 1024; i += 128) {
    const float low = __uint_as_float(in[i].x);
    const float high = __uint_as_float(in[i].y);
    const float2 half = unpack<f16>(in[i].z);
    const float2 brain = unpack<bf16>(in[i].w);
    out[i] = {pack<f16>(low, high), pack<bf16>(low, high), pack<bf16>(half.x, half.y),
              pack<f16>(brain.x, brain.y)};
  }
}

extern "C" __global__ void special_functions(float* out, const u32* in) {
  for (int i = thread_id(); i < 1024; i += 128) {
    const float x = unpack<f16>(in[i]).x + static_cast<float>(i + 1) / 4096;
    out[i] = fast_tanh(x);
    out[1024 + i] = fast_reciprocal(x);
    out[2048 + i] = fast_rsqrt(fabsf(x));
    store_if(i % 3 != 0, out + 3072 + i, fast_exp2(x));
  }
}

extern "C" __global__ void matrix_moves(uint4* out, const uint4* in) {
  u8* shared = stage_input(in);
  __syncthreads();
  u8* row = shared + thread_id() * 37 % 128 * 128;
  const Fragment plain = load_matrices(row);
  const Fragment transposed = load_matrices_transposed(row + 16);
  store_matrices_transposed(row + 32, plain);
  *reinterpret_cast<Fragment*>(row + 48) = plain;
  *reinterpret_cast<Fragment*>(row + 64) = transposed;
  store_shared_if(thread_id() % 3 == 0, reinterpret_cast<float*>(row + 80), 1.5F);
  named_barrier_sync(1, 128);
  write_back(out, shared);
}

extern "C" __global__ void warp_products(float4* out, const Fragment* in) {
  for (int i = thread_id(); i < 1024; i += 128) {
    float acc[4] = {1, 2, 3, 4};
    mma(acc, in[i], in[1023 - i].words[0], in[1023 - i].words[1]);
    const auto as_bf16 = [](u32 word) {
      return pack<bf16>(unpack<f16>(word).y, unpack<f16>(word).x);
    };
    Fragment other = in[i];
    for (u32& word : other.words) word = as_bf16(word);
    mma<bf16>(acc, other, as_bf16(in[1023 - i].words[2]), as_bf16(in[1023 - i].words[3]));
    out[i] = {acc[0], acc[1], acc[2], acc[3]};
  }
}

template <class T>
__device__ u32 with_one_nan(u32 word) {
  const Packed<T, 4 / sizeof(T)> numbers{{word}};
  return decltype(numbers)::of([&](int i) { return isnan(numbers(i)) ? -1 : numbers(i); }).words[0];
}

/// Of a NaN, only that it stays one is promised.
extern "C" __global__ void rectifying_conversions(uint4* out, const uint4* in) {
  for (int i = thread_id(); i < 1024; i += 128) {
    out[i] = {with_one_nan<f16>(rectify<f16>(in[i].x)), with_one_nan<bf16>(rectify<bf16>(in[i].y)),
              with_one_nan<float>(rectify<float>(in[i].z)), rectify_without_nan(in[i].w)};
  }
}

extern "C" __global__ void tf32_products(float4* out, const Fragment* in) {
  const auto widened = [](u32 word) { return unpack<f16>(word).x; };
  for (int i = thread_id(); i < 1024; i += 128) {
    float acc[4] = {1, 2, 3, 4};
    Fragment left = in[i];
    for (u32& word : left.words) word = __float_as_uint(widened(word));
    mma_tf32(acc, left, widened(in[1023 - i].words[0]), widened(in[1023 - i].words[1]));
    out[i] = {acc[0], acc[1], acc[2], acc[3]};
  }
}

extern "C" __global__ void f64_products(float4* out, const Fragment* in) {
  const auto widened = [](u32 word) -> double { return unpack<f16>(word).x; };
  for (int i = thread_id(); i < 1024; i += 128) {
    double acc[4] = {1, 2, 3, 4};
    double left[4];
    for (int word = 0; word < 4; ++word) left[word] = widened(in[i].words[word]);
    mma_f64(acc, left, widened(in[1023 - i].words[0]), widened(in[1023 - i].words[1]));
    const auto narrowed = [&](int at) { return static_cast<float>(acc[at]); };
    out[i] = {narrowed(0), narrowed(1), narrowed(2), narrowed(3)};
  }
}

/// Fills a tile with the input's values from `first` on, row by row, wrapping at a prime.
template <class Half, int kRows, int kColumns>
__device__ void fill(SharedTile<Half, kRows, kColumns>& tile, const f16* in, int first) {
#pragma unroll 1
  for (int i = thread_id(); i < kRows * kColumns; i += 128) {
    const int column = i % kColumns;
    u8* panel = tile.bytes() + column / 64 * kRows * kSwizzleBytes;
    reinterpret_cast<Half*>(panel + swizzled(i / kColumns, column % 64 / 8))[column % 8] =
        converted<Half>(in[(first + i) % 8191]);
  }
  fence_shared_for_async();
  __syncthreads();
}

/// out[64, 64] is the sum of the accumulator's runs of 64 columns, times 1, 2 and so on.
template <int kOctets>
__device__ void write_folded(float* out, const float (&acc)[kOctets][4]) {
#pragma unroll
  for (int i = 0; i < 32; ++i) {
    float total = 0;
#pragma unroll
    for (int run = 0; run < kOctets / 8; ++run)
      total += static_cast<float>(run + 1) * acc[8 * run + i / 4][i % 4];
    const int row = thread_id() / 32 * 16 + lane_id() / 4 + i % 4 / 2 * 8;
    out[row * 64 + i / 4 * 8 + lane_id() % 4 * 2 + i % 2] = total;
  }
}

template <class Half, Major kMajor, int kSide>
using Operand =
    Either<kMajor == Major::k, SharedTile<Half, kSide, 128>, SharedTile<Half, 128, kSide>>;

/// a[64, 128] starts at the input's first value, and b[128, kN] at its 1000th. With kHoldsA, a goes
/// through registers.
template <class Half, Major kA, Major kB, int kN, bool kHoldsA = false>
__device__ void multiply_tiles(float* out, const f16* in) {
  auto& a = Operand<Half, kA, 64>::at(dynamic_shared());
  auto& b = Operand<Half, kB, kN>::at(dynamic_shared() + sizeof a);
  fill(a, in, 0);
  fill(b, in, 1000);
  Accumulator<kN> acc = {};
  if constexpr (kHoldsA) {
    RegisterTile<Half, 8> held;
#pragma unroll
    for (int step = 0; step < 8; ++step) {
      held.fragments[0][step] =
          kA == Major::k ? a.load(warp_id(), step) : a.load_transposed(step, warp_id());
    }
    start_product<kB>(acc, held, b);
  } else {
    start_product<kA, kB>(acc, a, b);
  }
  wait_for_products(acc);
  write_folded(out, acc);
}

extern "C" __global__ void tiles_k_k_256(float* out, const f16* in) {
  multiply_tiles<bf16, Major::k, Major::k, 256>(out, in);
}
extern "C" __global__ void tiles_k_mn_192(float* out, const f16* in) {
  multiply_tiles<f16, Major::k, Major::mn, 192>(out, in);
}
extern "C" __global__ void tiles_mn_k_64(float* out, const f16* in) {
  multiply_tiles<f16, Major::mn, Major::k, 64>(out, in);
}
extern "C" __global__ void tiles_mn_mn_256(float* out, const f16* in) {
  multiply_tiles<bf16, Major::mn, Major::mn, 256>(out, in);
}
extern "C" __global__ void held_k_mn_128(float* out, const f16* in) {
  multiply_tiles<bf16, Major::k, Major::mn, 128, true>(out, in);
}
extern "C" __global__ void held_mn_k_256(float* out, const f16* in) {
  multiply_tiles<f16, Major::mn, Major::k, 256, true>(out, in);
}

/// (q k') v as in attention, with q[64, 128], k[64, 128] and v[64, 64] from 0, 1000 and 2000.
extern "C" __global__ void chained_products(float* out, const f16* in) {
  struct Shared {
    SharedTile<f16, 64, 128> q, k;
    SharedTile<f16, 64, 64> v;
  };
  auto& [q, k, v] = *reinterpret_cast<Shared*>(dynamic_shared());
  fill(q, in, 0);
  fill(k, in, 1000);
  fill(v, in, 2000);
  Accumulator<64> scores = {};
  Accumulator<64> acc = {};
  start_product(scores, q, k);
  wait_for_products(scores);
  start_product<Major::mn>(acc, RegisterTile<f16, 4>::of(scores), v);
  wait_for_products(acc);
  write_folded(out, acc);
}

template <class T, int kColumns>
__device__ void multiply_in_type(float4* out, const Fragment* in) {
  const auto converted = [](Fragment fragment) {
    for (u32& word : fragment.words) {
      const float2 pair = unpack<f16>(word);
      word = Packed<T, 4 / sizeof(T)>::of([&](int i) { return i == 0 ? pair.x : pair.y; }).words[0];
    }
    return fragment;
  };
  auto& b = SharedTile<T, 64>::at(dynamic_shared());
  Fragment a[4];
  for (int step = 0; step < 4; ++step) {
    a[step] = converted(in[4 * thread_id() + step]);
    reinterpret_cast<Fragment*>(b.bytes())[4 * thread_id() + step] =
        converted(in[512 + 4 * thread_id() + step]);
  }
  fence_shared_for_async();
  __syncthreads();
  Accumulator<kColumns> acc = {};
  pin_registers(acc);
  wgmma_fence();
  for (int step = 0; step < 4; ++step) wgmma(acc, a[step], describe(b, step));
  wgmma_commit();
  wait_for_products(acc);
  for (int tile = 0; tile < 8; ++tile) {
    const float* four = acc[tile % (kColumns / 8)];
    out[tile * 128 + thread_id()] = {four[0], four[1], four[2], four[3]};
  }
}

extern "C" __global__ void warpgroup_products_f16(float4* out, const Fragment* in) {
  multiply_in_type<f16, 16>(out, in);
}
extern "C" __global__ void warpgroup_products_bf16(float4* out, const Fragment* in) {
  multiply_in_type<bf16, 32>(out, in);
}
extern "C" __global__ void warpgroup_products_tf32(float4* out, const Fragment* in) {
  multiply_in_type<float, 64>(out, in);
}

/// Attention's two products, on tiles in the swizzles of 32 and 64 bytes.
template <int kWidth>
__device__ void multiply_narrow(float4* out, const uint4* in) {
  const auto* tiles = reinterpret_cast<pair_op::OperandTile<f16, 64, kWidth>*>(stage_input(in));
  const Fragment a = reinterpret_cast<const Fragment*>(in)[thread_id()];
  fence_shared_for_async();
  __syncthreads();
  Accumulator<64> logits = {{1, 2, 3, 4}};
  Accumulator<kWidth> sums = {};
  pin_registers(logits);
  pin_registers(sums);
  wgmma_fence();
  wgmma_overwrite(logits, tiles[0].template describe<Major::k>(0),
                  tiles[1].template describe<Major::k>(kWidth / 16 - 1));
  for (int step = 0; step < 4; ++step) wgmma(sums, a, tiles[2].template describe<Major::mn>(step));
  wgmma_commit();
  wait_for_products(logits);
  pin_registers(sums);
  for (int octet = 0; octet < 8; ++octet) {
    const auto both = [&](int i) {
      return logits[octet][i] + 1024 * sums[octet % (kWidth / 8)][i];
    };
    out[octet * 128 + thread_id()] = {both(0), both(1), both(2), both(3)};
  }
}

extern "C" __global__ void narrow_products_16(float4* out, const uint4* in) {
  multiply_narrow<16>(out, in);
}
extern "C" __global__ void narrow_products_32(float4* out, const uint4* in) {
  multiply_narrow<32>(out, in);
}

/// One half of the input by each thread's copies, then the other in bulk, in a barrier's next
/// phase.
extern "C" __global__ void copies(uint4* out, const uint4* in) {
  u8* shared = dynamic_shared();
  auto& barrier = *reinterpret_cast<Mbarrier*>(shared + 16384);
  if (thread_id() == 0) barrier.init(128);
  fence_shared_for_async();
  __syncthreads();
  warp_prefetch(in, 16384);
  for (int i = thread_id(); i < 512; i += 128) copy_async(shared + swizzled(i / 8, i % 8), in + i);
  arrive_after_copies(barrier);
  barrier.wait(0);
  if (warp_id() == 0 && elect_one()) {
    barrier.arrive_expecting(8192);
    bulk_load(shared + 8192, in + 512, 4096, barrier);
    bulk_load_once(shared + 12288, in + 768, 4096, barrier);
  } else {
    barrier.arrive();
  }
  barrier.wait(1);
  write_back(out, shared);
}

/// Copies in groups, each used while later ones are pending, and a count of the groups done.
extern "C" __global__ void copy_groups(uint4* out, const uint4* in) {
  auto* units = reinterpret_cast<uint4*>(dynamic_shared());
  const int at = thread_id();
  if (at == 0) out[512].x = 0;
  for (int group = 0; group < 4; ++group) {
    copy_async(units + 128 * group + at, in + 128 * group + at);
    commit_copies();
  }
  wait_for_copies<2>();
  for (int group = 0; group < 2; ++group) out[128 * group + at] = units[128 * group + at];
  wait_for_copies<0>();
  copy_async_or_zero(reinterpret_cast<float*>(units + 256 + at),
                     reinterpret_cast<const float*>(in) + at, at % 3 != 0);
  copy_async_or_zero(units + 384 + at, in + at, at % 5 != 0);
  prefetch(in + at);
  commit_copies();
  wait_for_copies<0>();
  __syncthreads();
  for (int group = 2; group < 4; ++group) out[128 * group + at] = units[128 * group + 127 - at];
  raise_counter(&out[512].x);
  __syncthreads();
  if (at == 0) out[512].y = read_counter(&out[512].x);
}

/// The two blocks of a cooperative launch each wait for a vector from the other, and answer with a
/// word.
extern "C" __global__ void grid_messages(uint4* out, const uint4* in) {
  constexpr u32 kUnwritten = 0xDEADBEEF;
  const u32 own = 128 * blockIdx.x + threadIdx.x;
  store_relaxed(out + own, in[own]);
  uint4 seen = {kUnwritten, 0, 0, 0};
  for (int polls = 0; polls < 1 << 20 && seen.x == kUnwritten; ++polls)
    seen = load_relaxed(out + (own ^ 128));
  store_relaxed(&out[256 + own].y, seen.x);
}

/// Each of three blocks sends one vector to the next and a shorter one to the one after that.
extern "C" __global__ void cluster_messages(float4* out, const float4* in) {
  auto* wide = reinterpret_cast<float4*>(dynamic_shared());
  auto* narrow = reinterpret_cast<float2*>(wide + 128);
  auto& barrier = *reinterpret_cast<Mbarrier*>(dynamic_shared() + 16384);
  const int at = thread_id();
  const int rank = cluster_rank();
  if (at == 0) barrier.init(1);
  sync_cluster();
  const float4 mine = in[128 * blockIdx.x + at];
  send_to_block((rank + 1) % 3, wide[127 - at], mine, barrier);
  send_to_block((rank + 2) % 3, narrow[at], float2{mine.w, mine.x}, barrier);
  if (at == 0) barrier.arrive_expecting(128 * 24);
  barrier.wait(0);
  out[256 * rank + at] = wide[at];
  out[256 * rank + 128 + at] = {narrow[at].x, narrow[at].y, 0, 0};
}

/// Loads a box that hangs over the tensor's edge twice: to show it as it lies, and to store it.
extern "C" __global__ void tensor_copies(uint4* out, const __grid_constant__ TensorMap from,
                                         const __grid_constant__ TensorMap to) {
  u8* shared = dynamic_shared();
  auto& barrier = *reinterpret_cast<Mbarrier*>(shared + 16384);
  if (thread_id() == 0) {
    barrier.init(1);
    fence_shared_for_async();
    barrier.arrive_expecting(2 * 4096);
    tensor_load(shared, from, 64, 8, 1, barrier);
    tensor_load<Eviction::first>(shared + 4096, from, 64, 8, 1, barrier);
  }
  __syncthreads();
  barrier.wait(0);
  for (int i = thread_id(); i < 256; i += 128) out[i] = reinterpret_cast<const uint4*>(shared)[i];
  if (thread_id() != 0) return;
  tensor_store(to, 0, 0, 1, shared + 4096);
  wait_for_store_reads<0>();
}

/// Two blocks share the four 32x64 tiles of `from` by multicast, through a ring of two stages. Each
/// of their four consumers doubles one tile, and stores it into its own 64 columns of `to`.
extern "C" __global__ void __launch_bounds__(Roles<2>::kThreads, 1)
    pipeline(const __grid_constant__ TensorMap from, const __grid_constant__ TensorMap to) {
  struct Shared {
    SharedTile<f16, 32> stages[2];
    Epilogue<f16>::Staging staging[2];
    Ring<2, 2> ring;
  };
  auto& shared = *reinterpret_cast<Shared*>(dynamic_shared());
  shared.ring.init(1, Roles<2>::kConsumerWarps);
  const auto produce = [&](int /*producer*/) {
    RingPosition<2> at;
    for (int tile = 0; tile < 4; ++tile, at = at.after(1)) {
      shared.ring.wait_until_empty(at);
      shared.ring.full(at).arrive_expecting(sizeof shared.stages[0]);
      load_tile<2>(shared.stages[at.stage], from, 32 * tile, 0, shared.ring.full(at));
    }
    shared.ring.drain(at);
  };
  const auto consume = [&](int consumer) {
    const int own = 2 * cluster_rank() + consumer;
    RegisterTile<f16, 4> rows = {};
    RingPosition<2> at;
    for (int tile = 0; tile < 4; ++tile, at = at.after(1)) {
      shared.ring.wait_until_full(at);
#pragma unroll
      for (int step = 0; step < 4; ++step) {
        if (tile == own)
          rows.fragments[0][step] = shared.stages[at.stage].load(warp_id() % 2, step);
      }
      fence_shared_for_async();
      __syncwarp();
      shared.ring.release_as_warp(at.stage);
    }
    Epilogue<f16> epilogue(shared.staging[consumer], consumer);
    epilogue.store<64>(to, 0, 64 * own, [&](int octet, int i) {
      const float2 pair = unpack<f16>(rows.fragments[0][octet / 2].words[octet % 2 * 2 + i / 2]);
      return 2 * (i % 2 == 0 ? pair.x : pair.y);
    });
    epilogue.finish();
  };
  Roles<2>::run(produce, consume);
}

}  // namespace hone
