#pragma once

#include "templates/rwkv7/model/pass.hpp"

namespace hone::rwkv7_op {

/// Up to this width a model's products have too few columns to fill a GPU in the usual way.
constexpr i64 kNarrowChannels = 1024;

/// One of the model's products, by the skinny kernel, the grouped GEMM or cuBLAS.
class ModelProduct {
 public:
  /// Where the key's product puts what kernels/squares.cuh calls by these names.
  struct Overflows {
    Ref large, marks;
  };

  /// With `overflows`, the grouped GEMM gives the squares of the key's product.
  ModelProduct(const Pass& pass, Product product, std::optional<Overflows> overflows = {});

  /// The head has none: it goes as the key does, whose shape is much the same.
  void add_parameters(Space& space, const DeviceInfo& device) const;
  void add_defaults(Config& config, const DeviceInfo& device) const;

  /// Adds the steps, and returns the last of each segment. They follow all that came before. With
  /// BRANCHES they follow only `after`, or for the low-rank outputs just those of `after` that make
  /// their inputs.
  std::vector<StepId> add_to(Plan& plan, const Config& config, const DeviceInfo& device, Ref out,
                             Ref in, Ref weights, const std::vector<StepId>& after) const;

 private:
  struct SkinnyBlock {
    int tiles, warps, loads;
    bool is_staged = false;
  };

  std::string name(const char* parameter) const { return prefix_ + parameter; }
  Segment segment(int index) const;
  bool fits(const Config& config, const DeviceInfo& device) const;
  SkinnyBlock default_block() const;
  void add_grouped_defaults(Config& config, const DeviceInfo& device) const;
  std::string default_method(const DeviceInfo& device) const;
  int staged_bytes(const Config& config) const;
  Launch skinny(const Config& config, Ref out, Ref in, Ref weights) const;
  /// How many of its groups of segments go to the grouped GEMM.
  int own_groups(const Config& config) const;
  i64 tiles_across(const Config& config, int width) const;
  Launch grouped(const Config& config, const DeviceInfo& device, Ref out, Ref in,
                 Ref weights) const;
  Gemm gemm(Plan& plan, const Config& config, const Segment& of, Ref out, Ref in,
            Ref weights) const;

  Pass pass_;
  Product product_;
  std::string stage_;
  std::string prefix_;
  i64 rows_;
  DType out_type_;
  std::optional<Overflows> overflows_;
};

}  // namespace hone::rwkv7_op
