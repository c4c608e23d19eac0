// All segments of one of the model's products, for at most TOKENS rows. It is bound by reading the
// weights, which it starts to do while the previous kernel is still running.
//
// A block takes TILES tiles of 8 rows of the weights. Its WARPS warps share out K, LOADS
// spans at a time. Lane 4g + q reads the 8 columns from 8q of a span, of row g of both operands:
// the order of a sum is free, so that is all the layout that mma needs. FETCH says how the weights
// come.
//
// Constants: TYPE and OUT; PRODUCT; CHANNELS, FFN and the four RANK_*; those above.
#include "rwkv7/model/kernels/exponents.cuh"

namespace hone::rwkv7_op {

constexpr Product kProduct = Product::PRODUCT;
constexpr bool kActivates = kProduct == Product::inputs;
constexpr Fetch kFetch = Fetch::FETCH;
constexpr int kThreads = 32 * WARPS;
constexpr int kColumns = 8 * TILES;
constexpr int kEighths = TOKENS / 8;
constexpr int kBands = pieces(TOKENS, 16);
constexpr long long kExponents = LayerLayout{CHANNELS, FFN, {}}.exponents();

using Eight = Packed<TYPE, 8>;

/// This block's segment, with `first` set to its first row of the weights there.
template <int kIndex = 0>
__device__ __forceinline__ Segment find_segment(int& first, int vocabulary) {
  constexpr LayerLayout kLayout{CHANNELS, FFN, {RANK_W, RANK_A, RANK_G, RANK_V}};
  constexpr Segment kSegment = kLayout.segment(kProduct, kIndex, 0);
  if constexpr (kIndex + 1 < LayerLayout::segments(kProduct)) {
    static_assert(kSegment.n % kColumns == 0);
    if (first >= kSegment.n) return find_segment<kIndex + 1>(first -= kSegment.n, vocabulary);
  }
  Segment segment = kSegment;
  if (kProduct == Product::head) segment.n = vocabulary;
  return segment;
}

/// Rows past the last repeat it.
__device__ __forceinline__ const TYPE* weight_row(const TYPE* weights, const Segment& segment,
                                                  int row) {
  return weights + segment.weights + i64{min(row, segment.n - 1)} * segment.k;
}

/// The whole block calls this, and waits for its rows to land in shared memory.
__device__ __forceinline__ void stage_weights(const TYPE* weights, const Segment& segment,
                                              int first_row) {
  __shared__ Mbarrier landed;
  if (thread_id() == 0) {
    landed.init(1);
    fence_shared_for_async();
    landed.arrive_expecting(kColumns * 2 * segment.k);
    for (int row = 0; row < kColumns; ++row)
      bulk_load(dynamic_shared() + row * staged_row_bytes(segment.k),
                weight_row(weights, segment, first_row + row), 2 * segment.k, landed);
  }
  __syncthreads();
  landed.wait(0);
}

class SkinnyProduct {
 public:
  __device__ __forceinline__ SkinnyProduct(const Segment& segment, int first, const TYPE* in,
                                           const TYPE* weights, int rows)
      : k_(segment.k) {
    const int g = lane_id() / 4;
    const int column = lane_id() % 4 * 8;
#pragma unroll
    for (int tile = 0; tile < TILES; ++tile) {
      weights_[tile] = column + (kFetch == Fetch::shared
                                     ? reinterpret_cast<const TYPE*>(
                                           dynamic_shared() + (8 * tile + g) * staged_row_bytes(k_))
                                     : weight_row(weights, segment, first + 8 * tile + g));
    }
#pragma unroll
    for (int i = 0; i < kEighths; ++i)
      in_[i] = in + (segment.in_column * rows + min(8 * i + g, rows - 1) * k_ + column);
  }

  __device__ __forceinline__ void load(int first) {
#pragma unroll
    for (int i = 0; i < LOADS * TILES; ++i) {
      const int column = first + i / TILES * kSkinnySpan;
      const auto* source = reinterpret_cast<const Eight*>(weights_[i % TILES] + column);
      loaded_[i / TILES][i % TILES] = column >= k_              ? Eight{}
                                      : kFetch == Fetch::shared ? *source
                                                                : load_once(source);
    }
  }

  /// The lanes of a quad take turns.
  __device__ __forceinline__ void prefetch_spans(int first) const {
#pragma unroll
    for (int i = 0; i < (LOADS + 3) / 4 * TILES; ++i) {
      const int span = i / TILES * 4 + lane_id() % 4;
      if (span < LOADS && first + span * kSkinnySpan < k_)
        prefetch(weights_[i % TILES] + first + span * kSkinnySpan);
    }
  }

  __device__ __forceinline__ void multiply(int first) {
#pragma unroll
    for (int span = 0; span < LOADS; ++span) {
      // Past the end the weights are zeros, and any input of the row will do.
      const int column = min(first + span * kSkinnySpan, k_ - kSkinnySpan);
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        const Eight upper = Eight::load(in_[2 * band] + column);
        const Eight lower =
            TOKENS > 8 ? Eight::load(in_[(2 * band + 1) % kEighths] + column) : Eight{};
#pragma unroll
        for (int i = 0; i < 2 * TILES; ++i) {
          const int word = i / TILES * 2;
          const u32* weights = loaded_[span][i % TILES].words + word;
          mma<TYPE>(acc_[band][i % TILES],
                    {{upper.words[word], lower.words[word], upper.words[word + 1],
                      lower.words[word + 1]}},
                    weights[0], weights[1]);
        }
      }
    }
  }

  __device__ __forceinline__ void put(float (&shared)[TOKENS][kColumns]) const {
#pragma unroll
    for (int i = 0; i < kEighths * TILES; ++i) {
      const int eighth = i / TILES;
      const float* pair = acc_[eighth / 2][i % TILES] + eighth % 2 * 2;
      float* slot = &shared[8 * eighth + lane_id() / 4][i % TILES * 8 + lane_id() % 4 * 2];
      *reinterpret_cast<float2*>(slot) = {pair[0], pair[1]};
    }
  }

 private:
  int k_;
  const TYPE* weights_[TILES];
  const TYPE* in_[kEighths];
  Eight loaded_[LOADS][TILES];
  float acc_[kBands][TILES][4] = {};
};

extern "C" __global__ void __launch_bounds__(kThreads)
    rwkv7_skinny(OUT* out, const TYPE* in, const TYPE* weights, int rows, int vocabulary) {
  __shared__ __align__(8) float of_warps[WARPS][TOKENS][kColumns];
  constexpr int kStride = WARPS * LOADS * kSkinnySpan;
  let_next_kernel_start();
  int first_row = static_cast<int>(blockIdx.x) * kColumns;
  const Segment segment = find_segment(first_row, vocabulary);
  BranchActivation activation(
      segment.function, reinterpret_cast<const int*>(weights + (kActivates ? kExponents : 0)));
  SkinnyProduct product(segment, first_row, in, weights, rows);
  const int warp = warp_id();
  int first = warp * LOADS * kSkinnySpan;
  if constexpr (kFetch == Fetch::shared) stage_weights(weights, segment, first_row);
  if constexpr (kFetch == Fetch::l2) {
    for (int row = warp; row < kColumns; row += WARPS)
      warp_prefetch(weight_row(weights, segment, first_row + row), 2 * segment.k);
    wait_for_previous_kernel();
  }
  product.load(first);
  if (kFetch == Fetch::ahead) product.prefetch_spans(first + kStride);
  wait_for_previous_kernel();

#pragma unroll 1
  while (first < segment.k) {
    product.multiply(first);
    first += kStride;
    if (first >= segment.k) break;
    product.load(first);
    if (kFetch == Fetch::ahead) product.prefetch_spans(first + kStride);
  }
  product.put(of_warps[warp]);
  if constexpr (kActivates) activation.settle();
  __syncthreads();

  for (int i = thread_id(); i < rows * kColumns; i += kThreads) {
    float sum = 0;
#pragma unroll
    for (const auto& of_warp : of_warps) sum += of_warp[i / kColumns][i % kColumns];
    const int column = first_row + i % kColumns;
    if (column >= segment.n) continue;
    out[i64{segment.out_column} * rows + i64{i / kColumns} * segment.n + column] =
        from_float<OUT>(kActivates ? activation(sum) : apply(segment.function, sum));
  }
}

}  // namespace hone::rwkv7_op
