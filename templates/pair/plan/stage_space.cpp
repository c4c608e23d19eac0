#include "templates/pair/plan/stage_space.hpp"

#include <algorithm>
#include <cctype>

#include "core/config.hpp"
#include "core/fail.hpp"
#include "hone/op/steps.hpp"

namespace hone::pair_op {
namespace {

std::string prefix_of(std::string stage) {
  for (char& letter : stage) letter = static_cast<char>(std::toupper(letter));
  return stage + "_";
}

/// With mma the producer's warp has as many as the others.
int register_budget(const Config& constants) {
  constexpr int kWithWgmma[] = {kMostRegisters, 232, 160};
  constexpr int kWithMma[] = {kMostRegisters, 168, 128};
  const int* budgets = pipeline_of(constants) == Pipeline::wgmma ? kWithWgmma : kWithMma;
  return budgets[integer(constants, "CONSUMERS") - 1];
}

bool complete(Config& config, const Space& space, std::size_t next) {
  if (next == space.parameters.size()) return space.meets_constraints(config);
  const Parameter& parameter = space.parameters[next];
  return std::ranges::any_of(parameter.values, [&](const Value& value) {
    config[parameter.name] = value;
    return complete(config, space, next + 1);
  });
}

}  // namespace

StageSpace::StageSpace(std::string stage, DeviceInfo device)
    : stage_(std::move(stage)), device_(std::move(device)) {}

void StageSpace::add(const std::string& constant, std::string description,
                     std::vector<Value> values, std::function<bool(const Config&)> matters) {
  space_.parameters.push_back({prefix_of(stage_) + constant, stage_, std::move(description),
                               std::move(values), false, std::move(matters)});
}

void StageSpace::add_pipeline() {
  add("PIPELINE", "wgmma with TMA, or mma with cp.async",
      device_.has_wgmma() ? std::vector<Value>{"wgmma", "mma"} : std::vector<Value>{"mma"});
}

void StageSpace::add_consumers() {
  add("CONSUMERS", "warpgroups that compute",
      device_.has_wgmma() ? std::vector<Value>{3, 2, 1} : std::vector<Value>{2, 1});
}

void StageSpace::limit(Need registers, Need shared_bytes) {
  space_.constraints = {{"the " + stage_ + "'s values fit in the registers",
                         [stage = stage_, registers = std::move(registers)](const Config& config) {
                           const Config constants = constants_of(config, stage);
                           return registers(constants) <= register_budget(constants);
                         }},
                        {"the " + stage_ + "'s stages fit in shared memory",
                         [stage = stage_, shared_bytes = std::move(shared_bytes),
                          most = device_.shared_bytes_per_block](const Config& config) {
                           return shared_bytes(constants_of(config, stage)) <= most;
                         }}};
}

Space space_of(const std::vector<StageSpace>& stages) {
  Space all;
  for (const StageSpace& stage : stages) {
    std::ranges::copy(stage.space().parameters, std::back_inserter(all.parameters));
    std::ranges::copy(stage.space().constraints, std::back_inserter(all.constraints));
  }
  for (Parameter& parameter : all.parameters) std::ranges::sort(parameter.values);
  return all;
}

Config preferred_config(const std::vector<StageSpace>& stages) {
  Config config;
  for (const StageSpace& stage : stages) {
    if (!complete(config, stage.space(), 0)) {
      reject("this device has too little shared memory for the {} kernel at these widths",
             stage.space().parameters.front().stage);
    }
  }
  return config;
}

Config constants_of(const Config& config, const std::string& stage) {
  const std::string prefix = prefix_of(stage);
  Config constants;
  for (const auto& [parameter, value] : config) {
    if (parameter.starts_with(prefix)) constants.emplace(parameter.substr(prefix.size()), value);
  }
  return constants;
}

Pipeline pipeline_of(const Config& constants) {
  return text(constants, "PIPELINE") == "wgmma" ? Pipeline::wgmma : Pipeline::mma;
}

Launch stage_launch(const std::string& name, Config constants, i64 blocks, int shared_bytes,
                    const DeviceInfo& device) {
  const int threads = block_threads(pipeline_of(constants), integer(constants, "CONSUMERS"));
  return {.kernel = {template_sources(), "pair/kernels/" + name + ".cuh",
                     "hone::pair_op::pair_" + name, std::move(constants)},
          .grid = {blocks},
          .block = {threads},
          .shared_bytes = shared_bytes,
          .persistent = true,
          .dependent = device.has_tma()};
}

}  // namespace hone::pair_op
