#pragma once

#include "device/device.hpp"

namespace hone::host {

/// The bytes from the first element of a batch of rows x columns matrices to the end of the last.
i64 span_bytes(const Matrices& matrices, i64 rows, i64 columns, i64 batch);

/// A GEMM step in plain loops, summing in the precision that the GPU does.
void run_gemm(const Gemm& gemm, const Invocation& invocation);

}  // namespace hone::host
