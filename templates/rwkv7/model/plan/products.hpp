#pragma once

#include "templates/rwkv7/model/pass.hpp"

namespace hone::rwkv7_op {

/// One of the model's products, by the skinny kernel or by cuBLAS.
class ModelProduct {
 public:
  ModelProduct(const Pass& pass, Product product);

  /// The head has none: it goes as the key does, whose shape is much the same.
  void add_parameters(Space& space, const DeviceInfo& device) const;
  void add_defaults(Config& config, const DeviceInfo& device) const;

  /// Adds the steps, and returns the last of each segment. They follow all that came before, unless
  /// they are cuBLAS's with BRANCHES. Those follow `after`, or for a low-rank segment just the one
  /// of `after` that makes its input.
  std::vector<StepId> add_to(Plan& plan, const Config& config, Ref out, Ref in, Ref weights,
                             const std::vector<StepId>& after) const;

 private:
  std::string name(const char* parameter) const { return prefix_ + parameter; }
  Segment segment(int index) const;
  bool fits(const Config& config, const DeviceInfo& device) const;
  int staged_bytes(const Config& config) const;
  Launch skinny(const Config& config, Ref out, Ref in, Ref weights) const;
  Gemm gemm(Plan& plan, const Config& config, const Segment& of, Ref out, Ref in,
            Ref weights) const;

  Pass pass_;
  Product product_;
  std::string stage_;
  std::string prefix_;
  i64 rows_;
  DType out_type_;
};

}  // namespace hone::rwkv7_op
