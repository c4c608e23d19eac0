// CUDA's vector types, with its alignments.
#pragma once

// The toolkit's versions of these would redefine __shared__ and its kin.
#define __VECTOR_TYPES_H__
#define __VECTOR_FUNCTIONS_H__

#define HONE_VECTORS(name, T)                                        \
  struct name##1 {                                                   \
    T x;                                                             \
  };                                                                 \
  struct alignas(2 * sizeof(T)) name##2 {                            \
    T x, y;                                                          \
  };                                                                 \
  struct name##3 {                                                   \
    T x, y, z;                                                       \
  };                                                                 \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 {       \
    T x, y, z, w;                                                    \
  };                                                                 \
  inline name##1 make_##name##1(T x) { return {x}; }                 \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }         \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

HONE_VECTORS(char, signed char)
HONE_VECTORS(uchar, unsigned char)
HONE_VECTORS(short, short)
HONE_VECTORS(ushort, unsigned short)
HONE_VECTORS(int, int)
HONE_VECTORS(uint, unsigned)
HONE_VECTORS(long, long)
HONE_VECTORS(ulong, unsigned long)
HONE_VECTORS(longlong, long long)
HONE_VECTORS(ulonglong, unsigned long long)
HONE_VECTORS(float, float)
HONE_VECTORS(double, double)

#undef HONE_VECTORS

struct dim3 {
  unsigned x, y, z;

  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 index) : x(index.x), y(index.y), z(index.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};
