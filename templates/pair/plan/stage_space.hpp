// The parameters of one warp-specialised kernel, and its launch.
#pragma once

#include "hone/op/op.hpp"
#include "templates/pair/kernels/layout.hpp"

namespace hone::pair_op {

constexpr int kMostRegisters = 255;

/// Each parameter is a constant of the kernel, with the stage's name in capitals before it.
class StageSpace {
 public:
  using Need = std::function<int(const Config& constants)>;

  StageSpace(std::string stage, DeviceInfo device);

  /// The default is the first config that fits, in the order of the parameters and their values.
  void add(const std::string& constant, std::string description, std::vector<Value> values,
           std::function<bool(const Config&)> matters = {});
  void add_pipeline();
  void add_consumers();
  /// `registers` is an estimate for a consumer's thread.
  void limit(Need registers, Need shared_bytes);

  const Space& space() const { return space_; }

 private:
  std::string stage_;
  DeviceInfo device_;
  Space space_;
};

Space space_of(const std::vector<StageSpace>& stages);
Config preferred_config(const std::vector<StageSpace>& stages);

/// A stage's parameters, by the names that its kernel has for them.
Config constants_of(const Config& config, const std::string& stage);

Pipeline pipeline_of(const Config& constants);

/// Of pair/kernels/`name`.cuh. It is persistent, and overlaps its start with the kernel before it.
Launch stage_launch(const std::string& name, Config constants, i64 blocks, int shared_bytes,
                    const DeviceInfo& device);

}  // namespace hone::pair_op
