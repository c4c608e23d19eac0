#pragma once

#include "templates/rwkv7/base_op.hpp"

namespace hone::rwkv7_op {

/// A kernel that is built on thread_tile.cuh.
struct PointwiseKernel {
  std::string file;
  std::string name;
  bool is_by_head = false;
  bool has_sigmoid = false;
  /// For a function of each element alone, which one.
  std::string function = {};
  /// The defaults for a long call. Many arrays leave room for less, and many weights repay more
  /// rows.
  int vector = 8;
  int items = 1;
  /// Its stores take longer than its loads, so a short call is best spread over many threads.
  bool has_many_outputs = false;
};

class PointwiseOp final : public BaseOp {
 public:
  PointwiseOp(const Declaration& declaration, PointwiseKernel kernel);

  Space space(const Problem& problem, const DeviceInfo& device) const override;
  Config default_config(const Problem& problem, const DeviceInfo& device) const override;
  Plan plan(const Problem& problem, const Config& config, const DeviceInfo& device) const override;

  /// For other plans. `arrays` are the operands, aligned to 16 bytes.
  static Launch default_launch(const PointwiseKernel& kernel, const Sizes& sizes,
                               std::vector<KernelArgument> arrays);

 private:
  static std::vector<Field> fields_of(const PointwiseKernel& kernel);

  PointwiseKernel kernel_;
};

/// `cmix` uses it too.
inline PointwiseKernel cmix_mix_kernel() { return {.file = "token_shift.cuh", .name = "cmix_mix"}; }

}  // namespace hone::rwkv7_op
