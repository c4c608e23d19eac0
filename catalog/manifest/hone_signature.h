// Says what kind of thing each of a kernel's parameters is, with no standard library. It is
// compiled after the user's source and macros, which is why every name has a prefix.
#pragma once

// The source need not have included their headers.
struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;

namespace hone_signature {
enum hone_Kind { hone_other, hone_integer, hone_floating, hone_bfloat, hone_bool, hone_pointer };

struct hone_Type {
  hone_Kind hone_kind;
  int hone_bytes;

  constexpr bool operator==(const hone_Type&) const = default;
};

template <class hone_T>
constexpr hone_Type hone_type_of() {
  if constexpr (__is_class(hone_T) || __is_union(hone_T) ||
                !requires { static_cast<hone_T>(0.5); }) {
    return {hone_other, 0};
  } else {
    return {static_cast<double>(static_cast<hone_T>(0.5)) == 0.5 ? hone_floating : hone_integer,
            sizeof(hone_T)};
  }
}

/// For a vector or an array, that of an element.
template <class hone_T>
struct hone_Of {
  static constexpr hone_Type hone_type = hone_type_of<hone_T>();
};
template <hone_Kind hone_kind, int hone_bytes>
struct hone_Is {
  static constexpr hone_Type hone_type = {hone_kind, hone_bytes};
};
template <class hone_T>
struct hone_Of<const hone_T> : hone_Of<hone_T> {};
template <class hone_T>
struct hone_Of<volatile hone_T> : hone_Of<hone_T> {};
template <class hone_T>
struct hone_Of<const volatile hone_T> : hone_Of<hone_T> {};
template <class hone_T, decltype(sizeof(0)) hone_count>
struct hone_Of<hone_T[hone_count]> : hone_Of<hone_T> {};
template <class hone_T, decltype(sizeof(0)) hone_count>
struct hone_Of<const hone_T[hone_count]> : hone_Of<hone_T> {};
template <class hone_T, decltype(sizeof(0)) hone_count>
struct hone_Of<volatile hone_T[hone_count]> : hone_Of<hone_T> {};
template <class hone_T>
struct hone_Of<hone_T*> : hone_Is<hone_pointer, 0> {};
template <class hone_T>
struct hone_Of<hone_T* __restrict__> : hone_Is<hone_pointer, 0> {};

#define hone_IS(hone_T, hone_kind, hone_bytes) \
  template <>                                  \
  struct hone_Of<hone_T> : hone_Is<hone_kind, hone_bytes> {};
#define hone_VECTORS(hone_name, hone_kind, hone_bytes)                                      \
  hone_IS(hone_name##1, hone_kind, hone_bytes) hone_IS(hone_name##2, hone_kind, hone_bytes) \
      hone_IS(hone_name##3, hone_kind, hone_bytes)

// clang-format off
hone_IS(void, hone_other, 0)
hone_IS(bool, hone_bool, 1)
hone_IS(__half, hone_floating, 2) hone_IS(__half2, hone_floating, 2)
hone_IS(__nv_bfloat16, hone_bfloat, 2) hone_IS(__nv_bfloat162, hone_bfloat, 2)
hone_VECTORS(float, hone_floating, 4) hone_IS(float4, hone_floating, 4)
hone_VECTORS(double, hone_floating, 8) hone_IS(double4, hone_floating, 8)
hone_VECTORS(short, hone_integer, 2) hone_IS(short4, hone_integer, 2)
hone_VECTORS(ushort, hone_integer, 2) hone_IS(ushort4, hone_integer, 2)
hone_VECTORS(int, hone_integer, 4) hone_IS(int4, hone_integer, 4)
hone_VECTORS(uint, hone_integer, 4)  // A uint4 is the usual way to move 16 bytes of anything.
hone_VECTORS(long, hone_integer, 8) hone_IS(long4, hone_integer, 8)
hone_VECTORS(ulong, hone_integer, 8) hone_IS(ulong4, hone_integer, 8)
hone_VECTORS(longlong, hone_integer, 8) hone_IS(longlong4, hone_integer, 8)
hone_VECTORS(ulonglong, hone_integer, 8) hone_IS(ulonglong4, hone_integer, 8)

/// What a pointer points to.
template <class hone_T>
struct hone_To : hone_Of<void> {};
// clang-format on
template <class hone_T>
struct hone_To<hone_T*> : hone_Of<hone_T> {};
template <class hone_T>
struct hone_To<hone_T* __restrict__> : hone_Of<hone_T> {};

template <class hone_T>
constexpr hone_Type hone_by_value() {
  // A vector is not one of its elements, but __half is a struct too.
  if (__is_class(hone_T) && sizeof(hone_T) != 2) return {hone_other, 0};
  return hone_Of<hone_T>::hone_type.hone_kind == hone_bool ? hone_Type{hone_integer, 1}
                                                           : hone_Of<hone_T>::hone_type;
}

/// Structs and bytes may stand for any array, and integers for one of 8 or 16 bits that they pack.
constexpr bool hone_may_hold(hone_Type hone_declared, hone_Type hone_given) {
  if (hone_declared.hone_kind == hone_bool) return hone_given == hone_Type{hone_integer, 1};
  return hone_declared == hone_given || hone_declared.hone_kind == hone_other ||
         (hone_declared.hone_kind == hone_integer &&
          (hone_declared.hone_bytes == 1 || hone_given.hone_bytes < 4)) ||
         (hone_declared.hone_kind == hone_pointer && hone_given == hone_Type{hone_integer, 8});
}

template <int hone_at, class... hone_P>
struct hone_Nth {
  using hone_Is = int;
};
template <class hone_First, class... hone_P>
struct hone_Nth<0, hone_First, hone_P...> {
  using hone_Is = hone_First;
};
template <int hone_at, class hone_First, class... hone_P>
struct hone_Nth<hone_at, hone_First, hone_P...> : hone_Nth<hone_at - 1, hone_P...> {};

template <class hone_F>
struct hone_Kernel;
template <class... hone_P>
struct hone_Kernel<void (*)(hone_P...)> {
  static constexpr int hone_count = sizeof...(hone_P);
  template <int hone_at>
  using hone_Parameter = typename hone_Nth<hone_at, hone_P...>::hone_Is;

  static constexpr bool hone_takes(int hone_at, hone_Type hone_given) {
    constexpr hone_Type hone_types[] = {hone_by_value<hone_P>()..., {}};
    return hone_at >= hone_count || hone_types[hone_at] == hone_given;
  }

  /// Any struct of a CUtensorMap's size will do.
  static constexpr bool hone_takes_map(int hone_at) {
    constexpr bool hone_are_maps[] = {(__is_class(hone_P) && sizeof(hone_P) == 128)..., false};
    return hone_at >= hone_count || hone_are_maps[hone_at];
  }

  static constexpr bool hone_points_to(int hone_at, hone_Type hone_given) {
    constexpr hone_Type hone_types[] = {hone_To<hone_P>::hone_type..., {}};
    return hone_at >= hone_count || (hone_takes(hone_at, {hone_pointer, 0}) &&
                                     hone_may_hold(hone_types[hone_at], hone_given));
  }
};

enum hone_Finding { hone_fits, hone_missing, hone_mistyped, hone_misplaced };

/// Only for decltype: a kernel that takes a member's value.
template <class hone_T>
auto hone_taking(hone_T) -> void (*)(hone_T);

template <class hone_T>
constexpr bool hone_ends_at(int hone_end) {
  return (hone_end + alignof(hone_T) - 1) / alignof(hone_T) * alignof(hone_T) == sizeof(hone_T);
}
}  // namespace hone_signature

#ifdef __CUDACC_RTC__
#define hone_OFFSET(hone_T, hone_name) __INTADDR__(&static_cast<hone_T*>(nullptr)->hone_name)
#else
#define hone_OFFSET(hone_T, hone_name) __builtin_offsetof(hone_T, hone_name)
#endif

#define hone_MEMBER_TEST(hone_test, hone_name, hone_offset, hone_has_type)               \
  template <class hone_T>                                                                \
  constexpr hone_signature::hone_Finding hone_test() {                                   \
    using namespace hone_signature;                                                      \
    if constexpr (requires(hone_T hone_value) { hone_value.hone_name; }) {               \
      using hone_member =                                                                \
          hone_Kernel<decltype(hone_taking(static_cast<hone_T*>(nullptr)->hone_name))>;  \
      if (!hone_has_type) return hone_mistyped;                                          \
      return hone_OFFSET(hone_T, hone_name) == hone_offset ? hone_fits : hone_misplaced; \
    } else {                                                                             \
      return hone_missing;                                                               \
    }                                                                                    \
  }
