// 8-bit floats for test data: e4m3 with 3 mantissa bits, which has no infinity, and e5m2 with 2.
// It takes no instruction that a GPU may lack.
#include "common/thread.cuh"

namespace hone {

__device__ float fp8_value(int bits, int mantissa_bits) {
  const int magnitude = bits & 0x7F;
  const int exponent = magnitude >> mantissa_bits;
  const int mantissa = magnitude - (exponent << mantissa_bits);
  const int bias = (64 >> mantissa_bits) - 1;
  float value =
      ldexpf(static_cast<float>(exponent > 0 ? mantissa + (1 << mantissa_bits) : mantissa),
             max(exponent, 1) - bias - mantissa_bits);
  if (mantissa_bits == 3 ? magnitude == 0x7F : exponent == 31)
    value = __int_as_float(mantissa == 0 ? 0x7F800000 : 0x7FC00000);
  return bits == magnitude ? value : -value;
}

extern "C" __global__ void from_fp8(float* out, const u8* in, i64 count, int mantissa_bits) {
  for_each_index(count, [&](i64 i) { out[i] = fp8_value(in[i], mantissa_bits); });
}

/// Towards zero, and so never to an infinity. The codes rise with the values, and NaN is last.
extern "C" __global__ void to_fp8(u8* out, const float* in, i64 count, int mantissa_bits) {
  for_each_index(count, [&](i64 i) {
    int bits = 0;
    for (int step = 64; step > 0; step /= 2) {
      if (fp8_value(bits + step, mantissa_bits) <= fabsf(in[i])) bits += step;
    }
    out[i] = static_cast<u8>(in[i] < 0 ? bits | 0x80 : bits);
  });
}

}  // namespace hone
