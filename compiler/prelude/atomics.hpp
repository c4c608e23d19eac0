// Atomics, and loads and stores with cache hints.
#pragma once

#include <type_traits>

#include "compiler/prelude/memory_checks.hpp"

namespace hone::host {

/// Stores `wanted` if no other thread has got in since `seen` was read.
template <class T>
HONE_HARDWARE bool replace(T* address, const T* seen, const T* wanted) {
  check_access(address, sizeof(T), true);
  if (__builtin_memcmp(address, seen, sizeof(T)) != 0) return false;
  __real_memmove(address, wanted, sizeof(T));
  return true;
}

template <class T, class Change>
T update(T* address, Change change) {
  while (true) {
    const T seen = *address;
    const T wanted = change(seen);
    if (replace(address, &seen, &wanted)) return seen;
  }
}

}  // namespace hone::host

#define HONE_ATOMIC(name, result)                                                            \
  template <class T>                                                                         \
  T name(T* address, std::type_identity_t<T> value) {                                        \
    return hone::host::update(address, [&]([[maybe_unused]] T old) -> T { return result; }); \
  }                                                                                          \
  template <class T>                                                                         \
  T name##_system(T* address, std::type_identity_t<T> value) {                               \
    return name(address, value);                                                             \
  }                                                                                          \
  template <class T>                                                                         \
  T name##_block(T* address, std::type_identity_t<T> value) {                                \
    return name(address, value);                                                             \
  }

HONE_ATOMIC(atomicAdd, old + value)
HONE_ATOMIC(atomicSub, old - value)
HONE_ATOMIC(atomicExch, value)
HONE_ATOMIC(atomicMin, value < old ? value : old)
HONE_ATOMIC(atomicMax, value > old ? value : old)
HONE_ATOMIC(atomicAnd, (old & value))
HONE_ATOMIC(atomicOr, old | value)
HONE_ATOMIC(atomicXor, old ^ value)
HONE_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
HONE_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)

#undef HONE_ATOMIC

template <class T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return hone::host::update(address, [&](T old) { return old == expected ? value : old; });
}

#define HONE_HINTED_ACCESS(load, store)                   \
  template <class T>                                      \
  T load(const T* address) {                              \
    return *address;                                      \
  }                                                       \
  template <class T>                                      \
  void store(T* address, std::type_identity_t<T> value) { \
    *address = value;                                     \
  }

HONE_HINTED_ACCESS(__ldg, __stwb)
HONE_HINTED_ACCESS(__ldcg, __stcg)
HONE_HINTED_ACCESS(__ldcs, __stcs)
HONE_HINTED_ACCESS(__ldca, __stwt)

#undef HONE_HINTED_ACCESS
