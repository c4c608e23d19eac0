// What a config makes of a block's shared memory and registers.
#pragma once

#include "hone/config.hpp"
#include "hone/op/device_info.hpp"
#include "templates/trimul/kernels/layout.hpp"

namespace hone::trimul_op {

bool stores_gate(const Config& config);

struct Stage {
  const char* name;
  const char* prefix;  ///< Of its parameters.

  bool is_front() const { return name == std::string_view("front"); }
  std::string parameter(const char* suffix) const { return std::string(prefix) + suffix; }
  /// Whether its kernel is one of those that stream pairs, and not one of the general ones.
  bool streams(const Config& config) const;
};

constexpr Stage kFront{"front", "FRONT_"};
constexpr Stage kBack{"back", "BACK_"};

/// The chunks of weights that a streamed stage needs for each tile.
int streamed_loads(const Form& form, const Config& config, Stage stage);
StreamLayout streamed_layout(const Form& form, const Config& config, Stage stage);

FrontLayout front_layout(const Form& form, const Config& config, int sides = 2);
/// A recomputed gate gets as deep a ring as there is room for.
BackLayout back_layout(const Form& form, const Config& config, const DeviceInfo& device);
/// How the back reads x for a recomputed gate: it holds it if there is room.
const char* back_input(const Form& form, const Config& config);

// These estimates only rule out configs that would spill heavily; the tuner judges the rest.
bool front_fits_registers(const Form& form, const Config& config);
bool back_fits_registers(const Form& form, const Config& config);
bool streamed_fits_registers(const Form& form, const Config& config, Stage stage);

}  // namespace hone::trimul_op
