// The tensor maps of the kernels that stream pairs, as pair_stream.cuh describes them.
#pragma once

#include "templates/trimul/problem.hpp"

namespace hone::trimul_op {

/// Of a window that starts at `corner`.
inline TensorMap rows_map(const Sizes& sizes, Ref corner, i64 samples, i64 rows, i64 columns) {
  const int bytes = size_of(sizes.type);
  const i64 pair_bytes = i64{sizes.form.dim} * bytes;
  return {corner,
          sizes.type,
          {sizes.form.dim, columns, (samples - 1) * sizes.n + rows},
          {pair_bytes, sizes.n * pair_bytes},
          {kSwizzleBytes / bytes, kWarpRows, 1},
          kSwizzleBytes};
}

enum class Use { load, store };

inline TensorMap planes_map(Ref base, i64 pairs, int channels, Use use) {
  return {base,
          DType::u16,
          {pairs, channels, 1},
          {2 * pairs, 2 * pairs * channels},
          {kWarpgroupRows, use == Use::load ? kPanel : kWarpRows, 1},
          kSwizzleBytes};
}

}  // namespace hone::trimul_op
