// The gates before wkv and the norm after it. docs/rwkv7.md has their formulas.
//
// Constants: as in thread_tile.cuh, and PRECISION.
#pragma once

#include "rwkv7/pointwise/kernels/thread_tile.cuh"

namespace hone::rwkv7_op {

/// x and the state are optional.
extern "C" __global__ void __launch_bounds__(kMostShareThreads)
    rwkv7_tmix_kk_a_gate(Half* new_k, Half* neg_u, Half* u_a, const Half* k_in, const Half* k_k_in,
                         const Half* a0_in, const Half* a12_in, const Half* k_a_in, const Half* x,
                         Half* state, i64 elements, int channels, int tokens) {
  const Share share(elements, channels);
  share.begin({k_in, a12_in}, {k_k_in, a0_in, k_a_in});
  const Items k = share.rows(k_in);
  const Items a12 = share.rows(a12_in);
  const Vector k_k = share.vector(k_k_in);
  const Vector a0 = share.vector(a0_in);
  const Vector k_a = share.vector(k_a_in);
  if (x != nullptr && state != nullptr) Shift(share, x, state, tokens).advance();
#pragma unroll
  for (int item = 0; item < ITEMS; ++item) {
    const auto kk = [&](int i) { return k(item, i) * k_k(i); };
    const float scale = inverse_length(sum_over_head<VECTOR>([&](int i) { return kk(i) * kk(i); }));
    float a[VECTOR];
#pragma unroll
    for (int i = 0; i < VECTOR; ++i) a[i] = sigmoid<Precision::PRECISION>(a0(i) + a12(item, i));
    share.write(new_k, item, [&](int i) { return k(item, i) * fmaf(a[i] - 1, k_a(i), 1); });
    share.write(neg_u, item, [&](int i) { return -kk(i) * scale; });
    share.write(u_a, item, [&](int i) { return kk(i) * scale * a[i]; });
  }
}

extern "C" __global__ void __launch_bounds__(kMostShareThreads)
    rwkv7_tmix_vres_gate(Half* out, const Half* v_in, const Half* v_first_in, const Half* v0_in,
                         const Half* v12_in, i64 elements, int channels, int /*tokens*/) {
  const Share share(elements, channels);
  share.begin({v_in, v_first_in, v12_in}, {v0_in});
  const Items v = share.rows(v_in);
  const Items v_first = share.rows(v_first_in);
  const Items v12 = share.rows(v12_in);
  const Vector v0 = share.vector(v0_in);
  share.write(out, [&](int item, int i) {
    const float gate = sigmoid<Precision::PRECISION>(v0(i) + v12(item, i));
    return fmaf(v_first(item, i) - v(item, i), gate, v(item, i));
  });
}

extern "C" __global__ void __launch_bounds__(kMostShareThreads)
    rwkv7_tmix_lnx_rkvres_xg(Half* out, const Half* x_in, const Half* r_in, const Half* k_in,
                             const Half* v_in, const Half* r_k_in, const Half* weight_in,
                             const Half* bias_in, const Half* g_in, i64 elements, int channels,
                             int /*tokens*/) {
  const Share share(elements, channels);
  share.begin({x_in, r_in, k_in, v_in, g_in}, {r_k_in, weight_in, bias_in});
  const Items x = share.rows(x_in);
  const Items r = share.rows(r_in);
  const Items k = share.rows(k_in);
  const Items v = share.rows(v_in);
  const Items g = share.rows(g_in);
  const Vector r_k = share.vector(r_k_in);
  const Vector weight = share.vector(weight_in);
  const Vector bias = share.vector(bias_in);
#pragma unroll
  for (int item = 0; item < ITEMS; ++item) {
    const float bonus =
        sum_over_head<VECTOR>([&](int i) { return r(item, i) * k(item, i) * r_k(i); });
    const float mean = sum_over_head<VECTOR>([&](int i) { return x(item, i); }) / kHead;
    const auto centred = [&](int i) { return x(item, i) - mean; };
    const float scale =
        inverse_spread(sum_over_head<VECTOR>([&](int i) { return centred(i) * centred(i); }));
    share.write(out, item, [&](int i) {
      return fmaf(v(item, i), bonus, fmaf(centred(i) * scale, weight(i), bias(i))) * g(item, i);
    });
  }
}

}  // namespace hone::rwkv7_op
