#include "templates/trimul/plan/resources.hpp"

#include <algorithm>

#include "core/config.hpp"

namespace hone::trimul_op {
namespace {

bool fits_registers(int needed, int warpgroups) {
  constexpr int kAddressing = 28;
  return needed + kAddressing <= std::min(255, 512 / warpgroups / 8 * 8);
}

/// For a warp's rows of `width` values.
int held_registers(const Form& form, int width) { return form.parts * width / 4; }

/// At the back's fullest, beside x.
int back_registers(const Form& form, int chunk) {
  const int hidden = held_registers(form, form.hidden);
  const int chunk_gate = form.gates_after ? held_registers(form, chunk) : 0;
  const int deviations = form.hidden / 4;
  const int of_t = form.parts == 1 && !form.gates_after ? form.hidden / 4 : 0;
  return hidden + std::max(chunk / 2 + chunk_gate, deviations + of_t);
}

}  // namespace

bool stores_gate(const Config& config) { return text(config, "GATE") == "store"; }

bool Stage::streams(const Config& config) const {
  return text(config, parameter("PIPELINE")) == "streamed";
}

int streamed_loads(const Form& form, const Config& config, Stage stage) {
  const int gate_rows = stores_gate(config) == stage.is_front() ? form.gate_width() : 0;
  return stage.is_front() ? pieces(4 * form.hidden + gate_rows, kFrontRows) * form.dim / kTileK /
                                integer(config, "FRONT_STAGE_SLABS")
                          : (gate_rows + form.dim) / kPanel;
}

StreamLayout streamed_layout(const Form& form, const Config& config, Stage stage) {
  const int consumers = integer(config, stage.parameter("GROUPS"));
  return {.consumers = consumers,
          .weight_stages = std::min(streamed_loads(form, config, stage),
                                    integer(config, stage.parameter("STAGES"))),
          .weight_columns = stage.is_front() ? kFrontRows * integer(config, "FRONT_STAGE_SLABS")
                            : stores_gate(config) ? form.hidden
                                                  : std::max(form.dim, form.hidden),
          .staging_tiles = integer(config, stage.parameter("STAGING")),
          .table_bytes = stage.is_front() ? 0 : back_table_bytes(form, consumers)};
}

FrontLayout front_layout(const Form& form, const Config& config, int sides) {
  return {{form, integer(config, "FRONT_CHUNK")},
          sides,
          stores_gate(config),
          integer(config, "FRONT_STAGES"),
          integer(config, "FRONT_STAGE_SLABS"),
          integer(config, "FRONT_GROUPS")};
}

BackLayout back_layout(const Form& form, const Config& config, const DeviceInfo& device) {
  constexpr int kFewestStages = 3;
  constexpr int kMostStages = 12;
  BackLayout layout{{form, integer(config, "BACK_CHUNK")},
                    integer(config, "BACK_STAGES"),
                    stores_gate(config) ? 0 : kMostStages,
                    integer(config, "BACK_GROUPS")};
  while (layout.max_gate_stages > kFewestStages &&
         layout.shared_bytes() > device.shared_bytes_per_block)
    --layout.max_gate_stages;
  return layout;
}

const char* back_input(const Form& form, const Config& config) {
  const int chunk = integer(config, "BACK_CHUNK");
  // A gate that comes before is done with x before t is read.
  const int beside = form.gates_after ? back_registers(form, chunk)
                                      : held_registers(form, form.hidden) + chunk / 2;
  const int needed = held_registers(form, form.k()) + std::max(beside, form.k() / 8);
  return stores_gate(config) || fits_registers(needed, integer(config, "BACK_GROUPS")) ? "hold"
                                                                                       : "reread";
}

bool front_fits_registers(const Form& form, const Config& config) {
  const std::string& input = text(config, "FRONT_READING");
  const int acc = integer(config, "FRONT_CHUNK") / 2;
  const int held = held_registers(form, form.k());
  const int loaded_row = form.k() / form.run;
  // While the second row is still as it was loaded, the first is already fp16.
  const int needed = input == "reread" ? acc + form.parts * kTileK / 2
                     : input == "hold" ? held + std::max(acc, loaded_row / 2)
                                       : held + acc + 2 * loaded_row;
  return fits_registers(needed, integer(config, "FRONT_GROUPS"));
}

bool back_fits_registers(const Form& form, const Config& config) {
  return fits_registers(back_registers(form, integer(config, "BACK_CHUNK")),
                        integer(config, "BACK_GROUPS"));
}

// Form::streams() holds for two consumers. A third leaves each thread 160 registers.
bool streamed_fits_registers(const Form& form, const Config& config, Stage stage) {
  const int consumers = integer(config, stage.parameter("GROUPS"));
  const int of_x = stage.is_front() || !stores_gate(config) ? form.dim : 0;
  return consumers <= 2 || (consumers == 3 && of_x + (stage.is_front() ? 0 : form.hidden) <= 256);
}

}  // namespace hone::trimul_op
