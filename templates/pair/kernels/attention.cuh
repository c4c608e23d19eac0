// Triangle attention: o = softmax(scale q k' + bias) v, for each row and head.
//
//   q      planes of [queries, PARTS, WIDTH]. A row's heads are neighbours, and rows are `planes`
//          apart
//   k, v   the same, of [keys, PARTS, WIDTH]
//   o      the same, of [queries, WIDTH]. It may be in q's place
//   bias   and mask: tiles from pack_bias.cuh
//
// The kernel is persistent. A task is one head of a group of ROWS rows, for 64 queries in each
// consumer. So the consumers share each tile of k and v, and the rows share each tile of the bias,
// which together keep the traffic from L2 near a byte for each logit. A consumer goes through its
// rows in turn, and has one's p v and the next one's q k' multiplied while the other consumers
// exponentiate.
//
// Constants: as in feed.cuh and softmax.cuh; OUT, the type of o; ROWS, STAGES and QUERY_STAGES.
#include "pair/kernels/feed.cuh"
#include "pair/kernels/softmax.cuh"

namespace hone::pair_op {

using HeadTile = OperandTile<Half, kSide, WIDTH>;
using HeadParts = HeadTile[PARTS];
/// A map has the extents [PARTS * WIDTH, length, planes], and a HeadTile's box and swizzle.
using Heads = Either<kUsesWgmma, TensorMap, const Half*>;

struct QueryStage {
  HeadParts q[CONSUMERS][ROWS];
};

struct KeyStage {
  HeadParts k[ROWS];
  HeadParts v[ROWS];
  BiasTile bias[CONSUMERS];
  MaskTile mask;
};

struct Shared {
  KeyStage keys[STAGES];
  QueryStage queries[QUERY_STAGES];
  Ring<STAGES> key_ring;
  Ring<QUERY_STAGES> query_ring;
  SoftmaxTurns::Barriers turns;
};

static_assert(sizeof(Shared) == AttentionLayout{WIDTH, sizeof(BIAS), CONSUMERS, ROWS, PARTS}
                                    .shared_bytes(STAGES, QUERY_STAGES));

using QueryFeed = Feed<QueryStage, QUERY_STAGES>;
using KeyFeed = Feed<KeyStage, STAGES, true>;

struct Task {
  int group;       ///< Counted over all samples.
  int bias_plane;  ///< Its sample and head.
  int plane;       ///< Of its first row.
  int rows;
  int query_tile;  ///< Of its first consumer.
  int consumers;
};

/// A launch covers `groups` groups from `first_group` on, and plane 0 belongs to the first of them.
struct Tasks {
  int n;
  int heads;
  int planes;
  int queries;
  int keys;
  int first_group;
  int groups;

  __device__ __forceinline__ int query_tiles() const { return pieces(queries, kSide); }
  __device__ __forceinline__ int key_tiles() const { return pieces(keys, kSide); }

  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) const {
    const u32 count = groups * heads * pieces(query_tiles(), CONSUMERS);
#pragma unroll 1
    for (u32 index = blockIdx.x; index < count; index += gridDim.x) visit(index);
  }

  /// Tasks with the same keys are neighbours, so that they find them in L2.
  __device__ __forceinline__ Task at(u32 index) const {
    const u32 shares = pieces(query_tiles(), CONSUMERS);
    const u32 team = index / shares;
    // The last share may be short, so a block takes a different one in each wave.
    const u32 wave = team * shares / gridDim.x;
    const auto query_tile = static_cast<int>((index - wave * (gridDim.x - 1)) % shares * CONSUMERS);
    const auto head = static_cast<int>(team % heads);
    const int group = first_group + static_cast<int>(team / heads);
    const int sample = group / pieces(n, ROWS);
    return {group,
            sample * heads + head,
            (row_of(group) - row_of(first_group)) * planes + head,
            min(ROWS, (sample + 1) * n - row_of(group)),
            query_tile,
            min(CONSUMERS, query_tiles() - query_tile)};
  }

  __device__ __forceinline__ int row_of(int group) const {
    return group / pieces(n, ROWS) * n + group % pieces(n, ROWS) * ROWS;
  }
};

/// Each loads a tile of a plane of `length` rows, with zeros past its end.
__device__ __forceinline__ void load_head(HeadParts& tile, const TensorMap& map, int plane,
                                          int first, int /*length*/, Mbarrier& full) {
#pragma unroll
  for (int part = 0; part < PARTS; ++part)
    tensor_load(&tile[part], map, part * WIDTH, first, plane, full);
}

__device__ __forceinline__ void load_head(HeadParts& tile, const Half* heads, int plane, int first,
                                          int length, Mbarrier& /*full*/) {
  constexpr int kUnits = PARTS * WIDTH / 8;
  const uint4* source = reinterpret_cast<const uint4*>(heads) + i64{plane} * length * kUnits;
#pragma unroll 4
  for (int unit = lane_id(); unit < kSide * kUnits; unit += 32) {
    const bool is_inside = first + unit / kUnits < length;
    const int column = unit % kUnits * 8;
    u8* destination = tile[column / WIDTH].bytes + HeadTile::offset(unit / kUnits, column % WIDTH);
    copy_async_or_zero(reinterpret_cast<uint4*>(destination),
                       source + (is_inside ? first * kUnits + unit : 0), is_inside);
  }
}

struct Sources {
  const Heads& q;
  const Heads& k;
  const Heads& v;
  const BiasTile* bias;
  const u8* mask;
};

__device__ __forceinline__ void produce(QueryFeed& queries, KeyFeed& keys, const Sources& from,
                                        const Tasks& tasks, const Task& task) {
  constexpr int kRowsBytes = ROWS * sizeof(HeadParts);
  // A short group repeats its last row.
  const auto plane = [&](int row) { return task.plane + min(row, task.rows - 1) * tasks.planes; };
  queries.fill(task.consumers * kRowsBytes, [&](QueryStage& stage, Mbarrier& full) {
#pragma unroll 1
    for (int i = 0; i < task.consumers * ROWS; ++i) {
      load_head(stage.q[i / ROWS][i % ROWS], from.q, plane(i % ROWS),
                (task.query_tile + i / ROWS) * kSide, tasks.queries, full);
    }
  });
  const int bias_bytes = task.consumers * int{sizeof(BiasTile)};
  const int bytes = 2 * kRowsBytes + bias_bytes + MASKED * kMaskTileBytes;
#pragma unroll 1
  for (int tile = 0; tile < tasks.key_tiles(); ++tile) {
    keys.fill(bytes, [&](KeyStage& stage, Mbarrier& full) {
#pragma unroll 1
      for (int row = 0; row < ROWS; ++row) {
        load_head(stage.k[row], from.k, plane(row), tile * kSide, tasks.keys, full);
        load_head(stage.v[row], from.v, plane(row), tile * kSide, tasks.keys, full);
      }
      const int first =
          (task.bias_plane * tasks.key_tiles() + tile) * tasks.query_tiles() + task.query_tile;
      copy_bytes(stage.bias, reinterpret_cast<const u8*>(from.bias + first), bias_bytes, full);
      if constexpr (MASKED != 0) {
        const i64 index = task.group * tasks.key_tiles() + tile;
        copy_bytes(&stage.mask, from.mask + index * kMaskTileBytes, kMaskTileBytes, full);
      }
    });
  }
}

/// The left operand that picks one row's column of a MaskTile. It must be made before
/// begin_products(), or ptxas adds a second fence.
__device__ __forceinline__ Fragment picks_row(int row) {
  constexpr u32 kOne = 0x3F80;
  const u32 word = lane_id() % 4 == row / 2 ? kOne << row % 2 * 16 : 0;
  Fragment picks{word, word, 0, 0};
  if constexpr (kUsesWgmma && MASKED != 0) pin_registers(picks);
  return picks;
}

/// A consumer's way through the keys of a task.
struct KeyWalk {
  /// With a second stage, a tile's first product is started with the last ones of the tile before.
  static constexpr bool kLooksAhead = STAGES > 1;
  static constexpr int kOctet = 8;

  OnlineSoftmax (&rows)[ROWS];
  const HeadParts (&q)[ROWS];
  KeyFeed& keys;
  SoftmaxTurns& turns;
  int consumer;
  float scale;
  const KeyStage* stage = nullptr;
  Logits products = {};
  HeldBias bias = {};

  /// A last tile that lacks whole octets of keys has code of its own for each length, so that no
  /// tile's softmax has a branch for them.
  __device__ __forceinline__ void run(int count) {
    const int tiles = pieces(count, kSide);
    const int rest = pieces(count, kOctet) * kOctet % kSide;
    if constexpr (kLooksAhead) start_tile();
#pragma unroll 1
    for (int left = tiles - 1; left >= (rest != 0 ? 1 : 0); --left)
      attend<kSide>(left == tiles - 1, left > 0);
    if (rest != 0) attend_to_rest(rest, tiles == 1);
  }

  template <int kKeys = kOctet>
  __device__ __forceinline__ void attend_to_rest(int rest, bool is_first) {
    if constexpr (kKeys + kOctet < kSide) {
      if (rest > kKeys) return attend_to_rest<kKeys + kOctet>(rest, is_first);
    }
    attend<kKeys>(is_first, false);
  }

  __device__ __forceinline__ void multiply_keys(const KeyStage& from, int row,
                                                const Fragment& picks) {
    multiply_tiles(products, q[row], from.k[row]);
    if constexpr (MASKED != 0) multiply_step<true, Major::k>(products, picks, from.mask, 0);
  }

  __device__ __forceinline__ void start_tile() {
    stage = &keys.take();
    const Fragment picks = picks_row(0);
    begin_products(products);
    multiply_keys(*stage, 0, picks);
    commit_products();
    bias.load(stage->bias[consumer]);
    finish_products(products);
  }

  /// To the first kKeys keys of a tile.
  template <int kKeys>
  __device__ __forceinline__ void attend(bool is_first, bool has_next) {
    constexpr bool kStartsNext = kLooksAhead && kKeys == kSide;
    const bool takes_next = kStartsNext && has_next;
    if constexpr (!kLooksAhead) start_tile();
    // The last tile stands in for its own successor, which spares the products a branch.
    const KeyStage* next = stage;
    if (ROWS == 1 && takes_next) next = &keys.take();
#pragma unroll
    for (int row = 0; row < ROWS; ++row) {
      KeyWeights<kKeys> weights;
      const auto is_masked = [&](int key) {
        // Keys 8 apart have the same swizzle, so their addresses differ by constants.
        return *reinterpret_cast<const u16*>(stage->mask.bytes + MaskTile::offset(key % 8, row) +
                                             key / 8 * 8 * MaskTile::kSpan) != 0;
      };
      rows[row].template weigh<kKeys>(weights, products, bias, is_masked, scale, is_first, turns);
      const Fragment picks = picks_row((row + 1) % ROWS);
      begin_products(products, rows[row].out);
#pragma unroll
      for (int part = 0; part < PARTS; ++part)
        multiply<true, Major::mn>(rows[row].out, weights, stage->v[row][part], part);
      if (row + 1 < ROWS || kStartsNext)
        multiply_keys(row + 1 < ROWS ? *stage : *next, (row + 1) % ROWS, picks);
      commit_products();
      // These are slow, and here the warp would only wait.
      if (row == (MASKED != 0 ? ROWS - 1 : 0)) KeyFeed::fence_loads();
      if (row + 2 == ROWS && takes_next) next = &keys.take();
      if (row + 1 == ROWS && takes_next) bias.load(next->bias[consumer]);
      finish_products(products, rows[row].out);
    }
    keys.give_back(takes_next ? 1 : 0);
    stage = next;
  }
};

__device__ __forceinline__ void store_rows(OUT* o, const OnlineSoftmax (&rows)[ROWS],
                                           const Tasks& tasks, const Task& task, int consumer) {
  const int first =
      (task.query_tile + consumer) * kSide + thread_id() / 32 % 4 * kWarpRows + lane_id() / 4;
#pragma unroll
  for (int i = 0; i < 2 * ROWS; ++i) {
    const int row = i / 2;
    const int half = i % 2;
    const float normaliser = rows[row].normaliser(half);
    const int query = first + 8 * half;
    if (row >= task.rows || query >= tasks.queries) continue;
    OUT* channels = o + (i64{task.plane + row * tasks.planes} * tasks.queries + query) * WIDTH;
#pragma unroll
    for (int octet = 0; octet < WIDTH / 8; ++octet) {
      Packed<OUT, 2>::of([&](int j) {
        return rows[row].out[octet][2 * half + j] * normaliser;
      }).store(channels + 8 * octet + lane_id() % 4 * 2);
    }
  }
}

/// A `given_scale` of zero stands for the usual one.
extern "C" __global__ void __launch_bounds__(kThreads, 1)
    pair_attention(OUT* o, const __grid_constant__ Heads q, const __grid_constant__ Heads k,
                   const __grid_constant__ Heads v, const BiasTile* bias, const u8* mask,
                   float given_scale, int n, int heads, int planes, int query_count, int key_count,
                   int first_group, int groups) {
  auto& shared = dynamic_shared_as<Shared>();
  const Tasks tasks{n, heads, planes, query_count, key_count, first_group, groups};
  SoftmaxTurns::init(shared.turns);
  QueryFeed queries(shared.queries, shared.query_ring);
  KeyFeed keys(shared.keys, shared.key_ring);
  const auto consume = [&](int consumer) {
    constexpr float kUsualScale = WIDTH == 16 ? 0.25F : WIDTH == 32 ? 0.176776695F : 0.125F;
    // Or the compiler would make this choice again for each tile.
    const float scale = afresh(given_scale == 0 ? kUsualScale : given_scale);
    SoftmaxTurns turns(shared.turns, consumer);
    tasks.for_each([&](u32 index) {
      const QueryStage& stage = queries.take();
      if (consumer < tasks.at(index).consumers) {
        OnlineSoftmax rows[ROWS];
        turns.go_round(tasks.at(index).consumers);
        KeyWalk{rows, stage.q[consumer], keys, turns, consumer, scale}.run(key_count);
        queries.give_back();
        store_rows(o, rows, tasks, tasks.at(afresh(index)), consumer);
        return;
      }
      queries.give_back();
#pragma unroll 1
      for (int tile = 0; tile < tasks.key_tiles(); ++tile) {
        keys.take();
        keys.give_back();
      }
    });
  };
  run_roles(
      [&] {
        tasks.for_each([&](u32 index) {
          produce(queries, keys, {q, k, v, bias, mask}, tasks, tasks.at(index));
        });
      },
      consume);
}

}  // namespace hone::pair_op
