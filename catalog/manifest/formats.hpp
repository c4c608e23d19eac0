// The types of array that only manifests have. The engine sees each as an array of a plain type.
#pragma once

#include "hone/op/steps.hpp"

namespace hone::manifest {

struct Format {
  const char* name;
  const char* library_name;
  DType storage;
  int parts = 1;          ///< Of each element.
  int mantissa_bits = 0;  ///< Of an 8-bit float.

  bool is_fp8() const { return mantissa_bits > 0; }
};

inline constexpr Format kFormats[] = {{"f8e4m3", "float8_e4m3fn", DType::u8, 1, 3},
                                      {"f8e5m2", "float8_e5m2", DType::u8, 1, 2},
                                      {"c64", "complex64", DType::f32, 2},
                                      {"c128", "complex128", DType::f64, 2}};

/// To fp8 from fp32, or the other way.
inline Launch fp8_step(bool narrows, const Format& format, Ref out, Ref in, i64 count) {
  return launch_over(count, "common/checks/fp8.cuh", narrows ? "hone::to_fp8" : "hone::from_fp8",
                     {}, {out, in, count, format.mantissa_bits});
}

}  // namespace hone::manifest
