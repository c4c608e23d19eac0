// The ids that top-k and top-p allow, by an insertion sort and in fp64. A thread takes one row.
#include "common/checks/score.cuh"
#include "common/thread.cuh"
#include "rwkv7/sample/kernels/layout.hpp"

namespace hone::rwkv7_reference {

using rwkv7_op::kTunedTopK;

/// `allowed` is [batch, kTunedTopK], with -1 in the places that are left over.
extern "C" __global__ void allowed_ids(int* allowed, const float* logits, i64 batch,
                                       int vocabulary) {
  for_each_index(batch, [&](i64 number) {
    const float* row = logits + number * vocabulary;
    int* top = allowed + number * kTunedTopK;
    int count = 0;
    for (int id = 0; id < vocabulary; ++id) {
      int place = count;
      for (; place > 0 && row[top[place - 1]] < row[id]; --place) {
        if (place < kTunedTopK) top[place] = top[place - 1];
      }
      if (place < kTunedTopK) top[place] = id;
      count = min(count + 1, kTunedTopK);
    }
    const double largest = row[top[0]];
    double whole = 0;
    for (int place = 0; place < count; ++place) whole += exp(row[top[place]] - largest);
    double above = 0;
    for (int place = 0; place < kTunedTopK; ++place) {
      // fp32 may put an id at the very edge on either side.
      if (place < count && above < (rwkv7_op::kTunedTopP + 1e-5) * whole) {
        above += exp(row[top[place]] - largest);
      } else {
        top[place] = -1;
      }
    }
  });
}

/// An id must be allowed, and be the one that the default config drew. Slots start as 0.
extern "C" __global__ void score_ids(float* score, const i64* ids, const u8* is_stop,
                                     const int* slots, const i64* drawn, const int* allowed,
                                     i64 batch) {
  for_each_index(batch, [&](i64 number) {
    const i64 id = ids[number];
    bool is_allowed = false;
    for (int place = 0; place < kTunedTopK; ++place)
      is_allowed |= id >= 0 && allowed[number * kTunedTopK + place] == id;
    if (!is_allowed || id != drawn[number] || slots[number] != (is_stop[id] != 0 ? -1 : 0))
      raise_score(score, 2);
  });
}

}  // namespace hone::rwkv7_reference
