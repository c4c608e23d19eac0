#include "templates/trimul/plan/cuts.hpp"

#include <algorithm>

#include "templates/trimul/plan/contraction.hpp"

namespace hone::trimul_op {
namespace {

// Each piece is a few launches, so this bounds the length of a plan.
constexpr int kMostCutsOfASide = 16;
constexpr int kMostCutsOfABatch = 1024;

/// The lines in each of `count` about equal pieces, in whole tiles of the contraction.
int piece_of(int n, int count) {
  const i64 lines = ceil_div(n, count);
  return static_cast<int>(std::min<i64>(n, round_up(lines, lines > 128 ? 64 : kWarpRows)));
}

int fewest_samples(const Sizes& sizes) {
  return static_cast<int>(ceil_div(sizes.batch, kMostCutsOfABatch));
}

}  // namespace

Cuts Cuts::finest(const Sizes& sizes) {
  const int lines = piece_of(sizes.n, kMostCutsOfASide);
  // Many samples are cut only from each other.
  if (sizes.batch > kMostCutsOfASide) return {fewest_samples(sizes), sizes.n, sizes.n};
  return {1, lines, lines};
}

i64 Cuts::workspace_bytes(const Sizes& sizes, int padding, bool stores_gate) const {
  const Form& form = sizes.form;
  const i64 a = round_up(a_lines, padding);
  const i64 b = round_up(b_lines, padding);
  const i64 planes = ((a + b) * round_up(sizes.n, padding) + a * b) * 2 * form.parts * form.hidden;
  const i64 gates = stores_gate ? a * b * 2 * kStepK * form.gate_steps() : 0;
  const auto region = [](i64 bytes) { return round_up(bytes, Plan::kWorkspaceAlignment); };
  const i64 packed = sizes.is_packed ? 0 : region(packed_bytes(form));
  const i64 scales = region(4 * i64{sizes.batch} * sizes.mask_parts()) +
                     region(12 * i64{samples} * form.hidden) + region(4 * i64{samples} * sizes.n);
  return samples * (planes + gates) + packed + scales + kGemmScratchBytes;
}

std::optional<Cuts> Cuts::of(const Sizes& sizes, int padding, bool stores_gate) {
  const int n = sizes.n;
  const auto fits = [&](const Cuts& cuts) {
    return cuts.samples * round_up(cuts.b_lines, padding) * round_up(n, padding) <= kMostPairs &&
           (sizes.workspace_limit == 0 ||
            cuts.workspace_bytes(sizes, padding, stores_gate) <= sizes.workspace_limit);
  };
  for (int count = 1; count <= std::min(sizes.batch, kMostCutsOfABatch); ++count) {
    if (const Cuts cuts{static_cast<int>(ceil_div(sizes.batch, count)), n, n}; fits(cuts))
      return cuts;
  }
  if (stores_gate || finest(sizes).takes_whole_samples(sizes)) return std::nullopt;
  // All of a is made again for each piece of b, so b is cut only when it must be.
  for (int of_b = 1; of_b <= kMostCutsOfASide; ++of_b) {
    for (int of_a = std::max(of_b, 2); of_a <= kMostCutsOfASide; ++of_a) {
      if (const Cuts cuts{1, piece_of(n, of_a), piece_of(n, of_b)}; fits(cuts)) return cuts;
    }
  }
  return std::nullopt;
}

}  // namespace hone::trimul_op
