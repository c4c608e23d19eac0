#include "templates/trimul/plan/space.hpp"

#include "core/config.hpp"
#include "templates/trimul/plan/contraction.hpp"
#include "templates/trimul/plan/cuts.hpp"
#include "templates/trimul/plan/resources.hpp"
#include "templates/trimul/plan/stage_space.hpp"

namespace hone::trimul_op {
namespace {

/// The backward pass multiplies saved planes by gradients, which need bf16's range.
const char* usual_planes(const Sizes& sizes) { return sizes.saves ? "bf16" : "f16"; }

/// A stored gate has one part.
bool can_store_gate(const Sizes& sizes) {
  return sizes.form.parts == 1 && Cuts::of(sizes, kWarpRows, true);
}

}  // namespace

Space make_space(const Sizes& sizes, const DeviceInfo& device) {
  std::vector<Value> planes = {usual_planes(sizes)};
  if (!sizes.saves && sizes.form.parts == 1 && sizes.type != DType::f16)
    planes.emplace_back("bf16");
  std::vector<Value> paddings = {kWarpRows};
  if (!sizes.saves) paddings.emplace_back(64);
  std::vector<Value> gates = {"recompute"};
  if (can_store_gate(sizes)) gates.emplace_back("store");
  Space space{
      {{"PLANES", "", "the type of a, b and t in the workspace", planes, true},
       {"GATE", "", "the back works the output gate out from x, or the front stores it", gates},
       {"PADDING", "", "a row of a plane is a multiple of this", paddings, false,
        [n = sizes.n](const Config&) { return round_up(n, kWarpRows) % 64 != 0; }}},
      {{"the workspace keeps to its limit", [sizes](const Config& config) {
          return Cuts::of(sizes, integer(config, "PADDING"), stores_gate(config)).has_value();
        }}}};
  add_stage_space(space, sizes.form, device);
  add_contraction_space(space, sizes.form.parts == 1, device);
  return space;
}

Config make_default_config(const Sizes& sizes, const DeviceInfo& device) {
  const Form& form = sizes.form;
  // A stored gate is written and read, where x would only be read. The streamed back can afford to
  // work it out where the two are level.
  const int margin = form.streams() && device.has_wgmma() ? 1 : 0;
  const bool stores = can_store_gate(sizes) && !sizes.is_residual &&
                      4 * form.gate_width() + margin <= size_of(sizes.type) * form.dim;
  Config config = default_contraction(form.parts == 1, device);
  config.insert({{"PLANES", usual_planes(sizes)},
                 {"GATE", stores ? "store" : "recompute"},
                 {"PADDING", kWarpRows}});
  add_stage_default(config, form, device);
  return config;
}

}  // namespace hone::trimul_op
