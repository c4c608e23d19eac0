// What the model's fp64 reference needs beside the operators': the steps that know of sequences.
// The kernels are templates so that a compile makes only the one that it is for.
//
// Constants: TYPE, of the weights.
#include "common/tile/convert.cuh"
#include "common/tile/reduce.cuh"

namespace hone::rwkv7_reference {

template <class = void>
__global__ void exact_embed(double* x, const i64* tokens, const TYPE* embeddings, i64 rows,
                            i64 channels) {
  for_each_index(rows * channels, [&](i64 at) {
    x[at] = to_float(embeddings[tokens[at / channels] * channels + at % channels]);
  });
}

/// The bias follows the weight. A warp takes a row, and may work in place.
template <class = void>
__global__ void exact_norm(double* out, const double* x, const TYPE* weight, i64 rows,
                           i64 channels) {
  for_each_index(32 * rows, [&](i64 index) {
    const i64 start = index / 32 * channels;
    const auto length = static_cast<double>(channels);
    double sum = 0;
    for (i64 c = lane_id(); c < channels; c += 32) sum += x[start + c];
    const double mean = sum_over_lanes(sum) / length;
    double squares = 0;
    for (i64 c = lane_id(); c < channels; c += 32)
      squares += (x[start + c] - mean) * (x[start + c] - mean);
    const double scale = 1 / sqrt(sum_over_lanes(squares) / length + 1e-5);
    for (i64 c = lane_id(); c < channels; c += 32)
      out[start + c] =
          (x[start + c] - mean) * scale * to_float(weight[c]) + to_float(weight[channels + c]);
  });
}

/// Calls visit(first row, end row, slot, channel) for each channel of each sequence.
template <class Visit>
__device__ void for_each_channel(const int* starts, const int* slots, i64 batch, i64 rows,
                                 i64 channels, Visit visit) {
  for_each_index(batch * channels, [&](i64 at) {
    const i64 number = at / channels;
    visit(starts[number], number + 1 < batch ? starts[number + 1] : rows, slots[number],
          at % channels);
  });
}

#define HONE_SEQUENCES \
  const int *starts, const int *slots, i64 slot_size, i64 batch, i64 rows, i64 channels

template <class = void>
__global__ void exact_mixes(double* out, const double* x, double* state, const TYPE* weights,
                            int count, HONE_SEQUENCES) {
  for_each_channel(starts, slots, batch, rows, channels, [&](i64 first, i64 end, i64 slot, i64 c) {
    double& previous = state[slot * slot_size + c];
    for (i64 row = first; row < end; ++row) {
      const double own = x[row * channels + c];
      for (int q = 0; q < count; ++q)
        out[(q * rows + row) * channels + c] =
            own + (previous - own) * to_float(weights[q * channels + c]);
      previous = own;
    }
  });
}

template <class = void>
__global__ void exact_decay(double* d, i64 count) {
  for_each_index(count, [&](i64 at) { d[at] = exp(-exp(-0.5) / (1 + exp(-d[at]))); });
}

/// `keys` is k, -u and u a.
template <class = void>
__global__ void exact_recurrence(double* out, const double* r, const double* w, const double* keys,
                                 const double* v, double* state, HONE_SEQUENCES) {
  const double* neg_u = keys + rows * channels;
  const double* u_a = neg_u + rows * channels;
  for_each_channel(starts, slots, batch, rows, channels, [&](i64 first, i64 end, i64 slot, i64 c) {
    double* stored = state + slot * slot_size + c * 64;
    double s[64];
    for (int j = 0; j < 64; ++j) s[j] = stored[j];
    for (i64 at = first * channels + c; at < end * channels; at += channels) {
      const i64 head = at / 64 * 64;
      double removed = 0;
      for (int j = 0; j < 64; ++j) removed += s[j] * neg_u[head + j];
      double sum = 0;
      for (int j = 0; j < 64; ++j) {
        s[j] = s[j] * w[head + j] + removed * u_a[head + j] + v[at] * keys[head + j];
        sum += s[j] * r[head + j];
      }
      out[at] = sum;
    }
    for (int j = 0; j < 64; ++j) stored[j] = s[j];
  });
}

template <class = void>
__global__ void exact_last_rows(double* out, const double* x, const int* starts, i64 batch,
                                i64 rows, i64 channels) {
  for_each_index(batch * channels, [&](i64 at) {
    const i64 next = at / channels + 1;
    out[at] = x[((next < batch ? starts[next] : rows) - 1) * channels + at % channels];
  });
}

#undef HONE_SEQUENCES

}  // namespace hone::rwkv7_reference
