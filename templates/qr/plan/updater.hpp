#pragma once

#include <optional>
#include <string_view>
#include <vector>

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

  /// Multiplies `q` by the reflectors of `h`, whose place it may be in. Its first columns, one for
  /// each reflector, are taken as the identity's, and the rest of as many rows as zeros.
  void form(const View& q, const View& h, const View& tau);
  void apply_transposed(const Block& block, const View& target);
  /// For a panel. It keeps small rows accurate where large ones cancel, and takes twice as long for
  /// a matrix whose int in `has_small_rows` is set.
  void apply_transposed_refined(const Block& panel, const View& target, Ref has_small_rows);

 private:
  /// The right operand of a product. wgmma needs its low parts too, which have its leading
  /// dimension.
  struct Operand {
    View view;
    View lows;

    Operand(const View& whole, Ref low_parts);
    Operand from(int row, int column, int end_column) const;
  };

  /// The split-K parts of a product, one after the other.
  struct Parts {
    View first;
    int count;
  };

  /// c = a b, with a c for each `part_k` indices of K, one after the other. Or c -= a b.
  /// Only mma takes a `start` or a `gate`.
  struct Product {
    View c;
    View a;
    Operand b;
    int part_k;
    bool subtracts;
    int read_rows = c.rows;          ///< Below them c is taken as zero.
    std::optional<View> start = {};  ///< What a b is subtracted from, if that is not c.
    std::optional<Ref> gate = {};    ///< An int for each matrix: whether to do it.

    i64 jobs(int tile_m, int tile_n) const;
  };

  struct Refinement {
    View weights;  ///< That it corrects.
    Ref gate;
  };

  Update update_for(int width) const;
  ProductTiling tiling_for(int columns) const;
  int pitch_for(int width) const;
  i64 wave_columns(int columns, int width) const;
  Ref reserve_parts(const char* name, int columns, int width);
  int part_rows_for(const View& target, int width) const;

  Launch mma_step(const Product& product) const;
  Launch wgmma_step(const Product& product) const;
  void add_parts_by_cublas(const Product& whole);
  /// A kernel on top of warp_weights.cuh, with `more` arguments after those of the parts.
  Launch weights_step(const char* file, const char* entry, const Parts& parts, bool solves,
                      const std::vector<KernelArgument>& more) const;

  Ref gram_parts();
  Operand copy_reflectors(const View& h, int diagonal);
  /// The transpose of V' target, after so many `skipped` columns that have no parts.
  Parts multiply(Ref place, const Operand& v, const View& target, int skipped = 0,
                 std::optional<Ref> gate = {});
  /// Returns the sum of those parts, after what `solve` names.
  View project(Ref place, const Block& block, const View& target, std::string_view solve,
               const std::optional<Refinement>& refinement = {});
  Product difference(const View& target, const View& v, const View& weights) const;
  void add(const Product& whole);

  Plan& plan_;
  BlockedSettings settings_;
  View largest_;
  int most_width_;
  Ref weights_;
  std::optional<Ref> corrections_;
  /// Only gather() and form() need these.
  std::optional<View> v_;
  std::optional<Ref> gram_;
  /// Only wgmma needs these.
  Ref v_lows_;
  Ref weight_lows_;
};

}  // namespace hone::qr_op
