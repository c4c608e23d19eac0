// What the checks need to know of the type under test.
//
// Constants: REAL, that type.
#pragma once

#include "common/checks/random.cuh"
#include "qr/kernels/matrix.cuh"

namespace hone::qr_op {

constexpr bool kIsDouble = kSame<REAL, double>;
constexpr double kEps = kIsDouble ? 0x1p-52 : 0x1p-23;

__device__ inline Family family_of(int family, i64 matrix) {
  constexpr int kMixed = static_cast<int>(Family::mixed);
  return static_cast<Family>(family == kMixed ? random_bits(-2, matrix) % kMixed : family);
}

/// A family's matrices are 2 to this times ones of ordinary size.
__device__ inline int exponent_of(Family family) {
  switch (family) {
    case Family::huge: return kIsDouble ? 1008 : 112;
    case Family::tiny: return kIsDouble ? -996 : -100;
    case Family::subnormal: return kIsDouble ? -1065 : -140;
    default: return 0;
  }
}

/// Squares of fp64 numbers can leave fp64's range, so they are measured without that factor.
__device__ inline double as_measured(double value, int family, i64 matrix) {
  return kIsDouble ? ldexp(value, -exponent_of(family_of(family, matrix))) : value;
}

}  // namespace hone::qr_op
