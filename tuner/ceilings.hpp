#pragma once

#include "runtime/runtime.hpp"

namespace hone {

/// What a GPU is measured to reach. Datasheets promise a good deal more.
struct Ceilings {
  double bytes_per_us = 0;  ///< Of a large copy, reads and writes together.
  double flops_per_us = 0;  ///< Of a large fp16 GEMM on random data.

  /// The roofline bound: no implementation of the stage runs much faster.
  double roofline_us(const StageCost& cost) const {
    return std::max(cost.bytes / bytes_per_us, cost.tensor_flops / flops_per_us);
  }
};

/// Nothing for the host device, without cuBLAS, or if the 1 GiB that it takes is not free.
std::optional<Ceilings> measure_ceilings(Runtime& runtime);

/// Whether another process is keeping the GPU busy, so that times mean little.
bool is_device_busy(Runtime& runtime);

}  // namespace hone
