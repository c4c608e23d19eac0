#pragma once

#include <optional>

#include "templates/qr/plan/blocked_settings.hpp"

namespace hone::qr_op {

/// Adds steps that apply blocks of reflectors on the tensor cores, and owns their workspace.
class Updater {
 public:
  /// The reflectors' product is I - V T V'. `v` has its ones and zeros, and `tau` has one row.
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

 private:
  ProductTiling tiling_for(int columns) const;
  int pitch_for(int width) const;
  Ref reserve_parts(const char* name, int columns);
  Launch product_step(const View& c, const View& a, const View& b, int part_k,
                      bool subtracts) const;
  /// Returns the transpose of V' target, after the substitution that `solve` names.
  View project(Ref parts, const Block& block, const View& target, const char* solve);
  void subtract(const View& target, const View& v, const View& weights);

  Plan& plan_;
  BlockedSettings settings_;
  View largest_;
  int most_width_;
  Ref weights_;
  /// Only gather() needs these.
  std::optional<Ref> v_;
  Ref gram_;
};

}  // namespace hone::qr_op
