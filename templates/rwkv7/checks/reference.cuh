// Every operator in fp64, by the plainest loops. It shares no maths with the kernels under test.
//
// A kernel takes where to put its results, the operands that the op reads, and the sizes. The
// results follow each other in the order of the operands that the op writes.
// The kernels are templates so that a compile makes only the one that it is for.
//
// Constants: TYPE and STATE.
#pragma once

#include "common/tile/convert.cuh"
#include "common/tile/reduce.cuh"

namespace hone::rwkv7_reference {

struct In {
  const TYPE* data;

  __device__ double operator[](i64 index) const { return converted<double>(data[index]); }
};

__device__ inline double logistic(double x) { return 1 / (1 + exp(-x)); }
__device__ inline double squared_relu(double x) { return x > 0 ? x * x : 0; }

__device__ inline double mixed(In x, In state, In weight, i64 at, i64 tokens, i64 channels) {
  const i64 row = at / channels;
  const i64 column = at % channels;
  const double previous =
      row % tokens == 0 ? state[row / tokens * channels + column] : x[at - channels];
  return x[at] + (previous - x[at]) * weight[column];
}

__device__ inline void last_tokens(double* state, In x, i64 rows, i64 tokens, i64 channels) {
  for_each_index(rows / tokens * channels, [&](i64 at) {
    state[at] = x[((at / channels + 1) * tokens - 1) * channels + at % channels];
  });
}

/// The sum of term(index, column) over the head that `at` is in.
template <class Term>
__device__ double over_head(i64 at, i64 channels, Term term) {
  double sum = 0;
  for (i64 other = at / 64 * 64; other < at / 64 * 64 + 64; ++other)
    sum += term(other, other % channels);
  return sum;
}

template <class Activation>
__device__ void project_down(double* out, Activation activation, In value, i64 rows, i64 channels,
                             i64 ffn) {
  for_each_index(rows * channels, [&](i64 at) {
    double sum = 0;
    for (i64 f = 0; f < ffn; ++f) {
      const double weight = activation(at / channels * ffn + f);
      if (weight != 0) sum += weight * value[f * channels + at % channels];
    }
    out[at] = sum;
  });
}

// Not every kernel needs every size.
#define HONE_SIZES i64 rows, [[maybe_unused]] i64 tokens, i64 channels, [[maybe_unused]] i64 ffn

template <class = void>
__global__ void exact_tmix_mix6(double* out, In x, In state, In r, In w, In k, In v, In a, In g,
                                HONE_SIZES) {
  const In weights[] = {r, w, k, v, a, g};
  const i64 count = rows * channels;
  for_each_index(6 * count, [&](i64 at) {
    out[at] = mixed(x, state, weights[at / count], at % count, tokens, channels);
  });
  last_tokens(out + 6 * count, x, rows, tokens, channels);
}

template <class = void>
__global__ void exact_cmix_mix(double* out, In x, In state, In x_k, HONE_SIZES) {
  for_each_index(rows * channels,
                 [&](i64 at) { out[at] = mixed(x, state, x_k, at, tokens, channels); });
  last_tokens(out + rows * channels, x, rows, tokens, channels);
}

template <class = void>
__global__ void exact_tmix_kk_a_gate(double* out, In k, In k_k, In a0, In a12, In k_a, In x,
                                     In /*state*/, HONE_SIZES) {
  const i64 count = rows * channels;
  for_each_index(count, [&](i64 at) {
    const i64 column = at % channels;
    const double squares =
        over_head(at, channels, [&](i64 i, i64 c) { return k[i] * k_k[c] * k[i] * k_k[c]; });
    const double u = k[at] * k_k[column] / fmax(sqrt(squares), 1e-12);
    const double a = logistic(a0[column] + a12[at]);
    out[at] = k[at] * (1 + (a - 1) * k_a[column]);
    out[count + at] = -u;
    out[2 * count + at] = u * a;
  });
  last_tokens(out + 3 * count, x, rows, tokens, channels);
}

template <class = void>
__global__ void exact_tmix_vres_gate(double* out, In v, In v_first, In v0, In v12, HONE_SIZES) {
  for_each_index(rows * channels, [&](i64 at) {
    out[at] = v[at] + (v_first[at] - v[at]) * logistic(v0[at % channels] + v12[at]);
  });
}

template <class = void>
__global__ void exact_tmix_lnx_rkvres_xg(double* out, In x, In r, In k, In v, In r_k, In weight,
                                         In bias, In g, HONE_SIZES) {
  for_each_index(rows * channels, [&](i64 at) {
    const double mean = over_head(at, channels, [&](i64 i, i64) { return x[i]; }) / 64;
    const double variance =
        over_head(at, channels, [&](i64 i, i64) { return (x[i] - mean) * (x[i] - mean); }) / 64;
    const double bonus =
        over_head(at, channels, [&](i64 i, i64 c) { return r[i] * k[i] * r_k[c]; });
    const double normed = (x[at] - mean) / sqrt(variance + 64e-5);
    out[at] = (normed * weight[at % channels] + bias[at % channels] + v[at] * bonus) * g[at];
  });
}

/// A thread takes one row of a head's state.
template <class = void>
__global__ void exact_wkv(double* out, In r, In d, In k, In v, In neg_u, In u_a, const STATE* state,
                          HONE_SIZES) {
  for_each_index(rows / tokens * channels, [&](i64 row) {
    double s[64];
    for (int j = 0; j < 64; ++j) s[j] = to_float(state[row * 64 + j]);
    for (i64 token = 0; token < tokens; ++token) {
      const i64 at = (row / channels * tokens + token) * channels + row % channels;
      const i64 head = at / 64 * 64;
      double removed = 0;
      for (int j = 0; j < 64; ++j) removed += s[j] * neg_u[head + j];
      double sum = 0;
#pragma unroll 1
      for (int j = 0; j < 64; ++j) {
        const double w = exp(-exp(-0.5) * logistic(d[head + j]));
        s[j] = s[j] * w + removed * u_a[head + j] + v[at] * k[head + j];
        sum += s[j] * r[head + j];
      }
      out[at] = sum;
    }
    for (int j = 0; j < 64; ++j) out[rows * channels + row * 64 + j] = s[j];
  });
}

template <class = void>
__global__ void exact_cmix_down(double* out, In act, In value, HONE_SIZES) {
  project_down(
      out, [&](i64 at) { return act[at]; }, value, rows, channels, ffn);
}

template <class = void>
__global__ void exact_cmix_down_relu(double* out, In pre, In value, HONE_SIZES) {
  project_down(
      out, [&](i64 at) { return squared_relu(pre[at]); }, value, rows, channels, ffn);
}

/// From exact_cmix_mix's result to the pre-activations. A warp takes one.
template <class = void>
__global__ void exact_cmix_up(double* pre, const double* mix, In key, HONE_SIZES) {
  for_each_index(32 * rows * ffn, [&](i64 index) {
    const i64 at = index / 32;
    double sum = 0;
    for (i64 c = lane_id(); c < channels; c += 32)
      sum += mix[at / ffn * channels + c] * key[at % ffn * channels + c];
    sum = sum_over_lanes(sum);
    if (lane_id() == 0) pre[at] = sum;
  });
}

template <class = void>
__global__ void exact_cmix_end(double* out, const double* pre, In value, HONE_SIZES) {
  project_down(
      out, [&](i64 at) { return squared_relu(pre[at]); }, value, rows, channels, ffn);
}

template <class = void>
__global__ void exact_relu_square(double* out, In x, HONE_SIZES) {
  for_each_index(rows * channels, [&](i64 at) { out[at] = squared_relu(x[at]); });
}

template <class = void>
__global__ void exact_act_tanh(double* out, In x, HONE_SIZES) {
  for_each_index(rows * channels, [&](i64 at) { out[at] = tanh(x[at]); });
}

template <class = void>
__global__ void exact_act_sigmoid(double* out, In x, HONE_SIZES) {
  for_each_index(rows * channels, [&](i64 at) { out[at] = logistic(x[at]); });
}

template <class = void>
__global__ void exact_add_vec(double* out, In x, In vec, HONE_SIZES) {
  for_each_index(rows * channels, [&](i64 at) { out[at] = x[at] + vec[at % channels]; });
}

#undef HONE_SIZES

}  // namespace hone::rwkv7_reference
