#pragma once

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;

// libcu++ declares these names too, and differently from Linux. The two must agree.
#ifdef HONE_WITH_LIBCUDACXX
using int64_t = long long;
using uint64_t = unsigned long long;
#define INT64_C(value) value##LL
#define UINT64_C(value) value##ULL
#else
using int64_t = long;
using uint64_t = unsigned long;
#define INT64_C(value) value##L
#define UINT64_C(value) value##UL
#endif

using intptr_t = int64_t;
using intmax_t = int64_t;
using uintptr_t = uint64_t;
using uintmax_t = uint64_t;

#define HONE_OF_WIDTH(bits)                                                             \
  using int_fast##bits##_t = int##bits##_t;                                             \
  using int_least##bits##_t = int##bits##_t;                                            \
  using uint_fast##bits##_t = uint##bits##_t;                                           \
  using uint_least##bits##_t = uint##bits##_t;                                          \
  namespace std {                                                                       \
  using ::int##bits##_t, ::int_fast##bits##_t, ::int_least##bits##_t, ::uint##bits##_t, \
      ::uint_fast##bits##_t, ::uint_least##bits##_t;                                    \
  }
HONE_OF_WIDTH(8)
HONE_OF_WIDTH(16)
HONE_OF_WIDTH(32)
HONE_OF_WIDTH(64)
#undef HONE_OF_WIDTH

namespace std {
using ::intmax_t, ::intptr_t, ::ptrdiff_t, ::size_t, ::uintmax_t, ::uintptr_t;
}

#define INT8_C(value) value
#define INT16_C(value) value
#define INT32_C(value) value
#define UINT8_C(value) value
#define UINT16_C(value) value
#define UINT32_C(value) value##U

#define INT8_MIN (-128)
#define INT8_MAX 127
#define UINT8_MAX 255
#define INT16_MIN (-32768)
#define INT16_MAX 32767
#define UINT16_MAX 65535
#define INT32_MIN (-INT32_MAX - 1)
#define INT32_MAX 2147483647
#define UINT32_MAX 4294967295U
#define INT64_MIN (-INT64_MAX - 1)
#define INT64_MAX INT64_C(9223372036854775807)
#define UINT64_MAX UINT64_C(18446744073709551615)
#define INTPTR_MIN INT64_MIN
#define INTPTR_MAX INT64_MAX
#define UINTPTR_MAX UINT64_MAX
#define PTRDIFF_MIN INT64_MIN
#define PTRDIFF_MAX INT64_MAX
#define SIZE_MAX 18446744073709551615UL
