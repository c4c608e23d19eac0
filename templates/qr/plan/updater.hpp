#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "templates/qr/kernels/blocked/product_layout.hpp"
#include "templates/qr/plan/blocked_settings.hpp"

namespace hone::qr_op {

/// Adds steps that apply blocks of reflectors on the tensor cores, and owns their workspace.
class Updater {
 public:
  /// The reflectors' product is I - V T V'. `v` has its ones and zeros, and `tau` has one row.
  /// One that is wider than a panel must come from gather().
  struct Block {
    View v;
    View gram;
    View tau;
  };

  /// For up to `most_width` reflectors at a time, on targets of up to the size of `largest`.
  Updater(Plan& plan, const BlockedSettings& settings, const View& largest, int most_width);

  /// Of the reflectors below the diagonal of `h`. It lasts until the next call.
  Block gather(const View& h, const View& tau);

  void apply(const Block& block, const View& target);
  void apply_transposed(const Block& block, const View& target);
  /// For a panel. It takes twice as long, and keeps small rows accurate where large ones cancel.
  void apply_transposed_refined(const Block& panel, const View& target);

 private:
  /// c = a b, with a c for each `part_k` indices of K, one after the other. Or c -= a b.
  struct Product {
    View c;
    View a;
    View b;
    Ref b_lows;  ///< For wgmma: the low parts of b, with its leading dimension.
    int part_k;
    bool subtracts;

    i64 jobs(int tile_m, int tile_n) const;
  };

  Update update_for(int width) const;
  ProductTiling tiling_for(int columns) const;
  int pitch_for(int width) const;
  Ref reserve_parts(const char* name, int columns, int width);
  int part_rows_for(const View& target, int width) const;

  Launch mma_step(const Product& product) const;
  Launch wgmma_step(const Product& product) const;
  void add_parts_by_cublas(const Product& whole);
  Launch weights_step(const View& parts, int count, const Block& block,
                      std::string_view solve) const;

  /// Returns the first split-K part of the transpose of V' target, and their number.
  std::pair<View, int> multiply(Ref parts, const Block& block, const View& target);
  /// Returns the sum of those parts, after the substitution that `solve` names.
  View project(Ref parts, const Block& block, const View& target, std::string_view solve);
  void subtract(const View& target, const View& v, const View& weights);

  Plan& plan_;
  BlockedSettings settings_;
  View largest_;
  int most_width_;
  Ref weights_;
  std::optional<Ref> corrections_;
  /// Only gather() needs these.
  std::optional<View> v_;
  Ref gram_;
  /// Only wgmma needs these.
  Ref v_lows_;
  Ref weight_lows_;
};

}  // namespace hone::qr_op
