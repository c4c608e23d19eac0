#pragma once

#include <memory>
#include <vector>

#include "device/cuda/cublas_api.hpp"
#include "device/device.hpp"

namespace hone::cuda {

using OwnedLt = std::unique_ptr<void, lt::Api::Destroy>;

/// A GEMM step with its cuBLASLt descriptors made and its algorithm chosen. Running it changes no
/// shared state, so any number of threads and streams may do so at once.
class BoundGemm {
 public:
  BoundGemm(lt::Handle library, const Gemm& gemm, const std::vector<Operand>& operands);

  void enqueue(const Invocation& invocation, CUstream stream) const;

 private:
  /// A run of the batch that goes to cuBLAS in one call.
  struct Part {
    OwnedLt a, b, c;
    lt::Suggestion suggestion;
  };

  Part make_part(i64 batch, lt::Handle preference) const;

  lt::Handle library_;
  Gemm gemm_;
  OwnedLt operation_;
  std::vector<Part> parts_;  ///< A whole run, then the remainder if there is one.
};

}  // namespace hone::cuda
