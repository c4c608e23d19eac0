// Says what kind of thing each of a kernel's parameters is, with no standard library. It is
// compiled after the user's source and macros, which is why every name has a prefix.
#pragma once

namespace hone_signature {
enum hone_Kind { hone_other, hone_integer, hone_floating, hone_pointer };

template <class hone_T>
constexpr hone_Kind hone_kind_of() {
  if constexpr (__is_class(hone_T) || __is_union(hone_T) ||
                !requires { static_cast<hone_T>(0.5); }) {
    return hone_other;
  } else {
    return static_cast<double>(static_cast<hone_T>(0.5)) == 0.5 ? hone_floating : hone_integer;
  }
}

template <class hone_T>
struct hone_Of {
  static constexpr int hone_kind = hone_kind_of<hone_T>(), hone_bytes = sizeof(hone_T);
};
template <>
struct hone_Of<void> {
  static constexpr int hone_kind = hone_other, hone_bytes = 0;
};
template <class hone_T>
struct hone_Of<const hone_T> : hone_Of<hone_T> {};
template <class hone_T>
struct hone_Of<volatile hone_T> : hone_Of<hone_T> {};
template <class hone_T>
struct hone_Of<const volatile hone_T> : hone_Of<hone_T> {};
template <class hone_T>
struct hone_Of<hone_T*> {
  static constexpr int hone_kind = hone_pointer, hone_bytes = 0;
};

/// What a pointer points to.
template <class hone_T>
struct hone_To : hone_Of<void> {};
template <class hone_T>
struct hone_To<hone_T*> : hone_Of<hone_T> {};
template <class hone_T>
struct hone_To<hone_T* __restrict__> : hone_Of<hone_T> {};
template <class hone_T>
struct hone_Of<hone_T* __restrict__> : hone_Of<hone_T*> {};

template <class hone_F>
struct hone_Kernel;
template <class... hone_P>
struct hone_Kernel<void (*)(hone_P...)> {
  static constexpr int hone_count = sizeof...(hone_P);
  static constexpr bool hone_takes(int hone_at, int hone_kind, int hone_bytes) {
    constexpr int hone_kinds[] = {hone_Of<hone_P>::hone_kind..., 0},
                  hone_sizes[] = {hone_Of<hone_P>::hone_bytes..., 0};
    return hone_at >= hone_count ||
           (hone_kinds[hone_at] == hone_kind && hone_sizes[hone_at] == hone_bytes);
  }

  /// Vectors, 16-bit floats and bytes may stand for any array.
  static constexpr bool hone_points_to(int hone_at, int hone_kind, int hone_bytes) {
    constexpr int hone_kinds[] = {hone_To<hone_P>::hone_kind..., 0},
                  hone_sizes[] = {hone_To<hone_P>::hone_bytes..., 0};
    if (hone_at >= hone_count || !hone_takes(hone_at, hone_pointer, 0))
      return hone_at >= hone_count;
    return hone_kinds[hone_at] == hone_other || hone_sizes[hone_at] == 1 ||
           (hone_bytes < 4 && hone_kinds[hone_at] == hone_integer) ||
           (hone_kinds[hone_at] == hone_kind && hone_sizes[hone_at] == hone_bytes);
  }
};
}  // namespace hone_signature
