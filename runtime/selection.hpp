// Which config a problem runs with.
#pragma once

#include "runtime/freshness.hpp"

namespace hone {

/// `base` with the lender's values. Unless it is trusted, it lends none that is local or
/// affects accuracy.
Config borrow(const Space& space, Config base, const Config& lender, bool is_trusted = false);

/// Default configs that a tuning found wrong, each with the shape that was tuned.
using WrongDefaults = std::map<Config, std::string>;

struct Decision {
  Choice choice;
  /// What was looked at and passed over, and why.
  std::vector<std::string> reasons;
  /// The values of scalars, besides their samples, that the config may run with. Nothing if any.
  std::optional<Coverage::Intervals> covered_scalars;
  std::optional<Range> range;  ///< If the config is from one.
  WrongDefaults wrong_defaults;
};

/// A call with any other origin is a miss.
inline bool is_tuned(Origin origin) { return origin == Origin::tuned || origin == Origin::range; }

/// Of all the op's arrays together.
i64 operand_bytes(const Problem& problem);

/// A fresh result for this very problem, else a fresh range that has it, else the nearest result
/// that lends a valid config, else the nearest from another card of the architecture, else the
/// default. Unless the op is proven, a result lends only within its coverage. A neighbour whose own
/// default is another ends a search. Given `kernels` and no compiler, it passes over a config whose
/// binaries are not at hand.
Decision choose_config(const Problem& problem, Layers& layers, const Freshness& freshness,
                       KernelStore* kernels = nullptr);

}  // namespace hone
