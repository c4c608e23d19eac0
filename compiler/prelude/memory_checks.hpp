// The functions that the compiler's sanitizers call before each load and store.
#pragma once

#include <cassert>
#include <cstdio>
#include <cstring>

#include "compiler/prelude/async_fences.hpp"

namespace hone::host {

HONE_HARDWARE void check_bounds(const void* pointer, std::size_t bytes, bool write) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  const auto holds = [&](const Range& range) __attribute__((always_inline)) {
    return address - range.start < range.bytes && bytes <= range.bytes - (address - range.start);
  };
  if (holds(block->stacks)) return;
  for (int i = 0; i < block->range_count; ++i) {
    if (holds(block->ranges[i]) && (block->ranges[i].writable || !write)) return;
  }
  if (bytes > 0) block->bad_access(address, bytes, write);
}

HONE_HARDWARE void check_alignment(const void* pointer, std::size_t alignment) {
  if (reinterpret_cast<std::uintptr_t>(pointer) % alignment != 0) fault("misaligned address");
}

/// For an instruction that moves `bytes` bytes at once.
HONE_HARDWARE void check_access(const void* pointer, std::size_t bytes, bool write) {
  check_alignment(pointer, bytes);
  check_bounds(pointer, bytes, write);
}

/// Threads are also switched between accesses, so that races show and spinning ends.
HONE_HARDWARE void before_access(const void* pointer, std::size_t bytes, bool write) {
  if (block == nullptr) return;  // Static initialisers run before any block.
  if (reinterpret_cast<std::uintptr_t>(pointer) - block->stacks.start < block->stacks.bytes) return;
  check_bounds(pointer, bytes, write);
  if (--block->accesses_until_switch <= 0) block->yield();
  note_touch(pointer, write);
}

/// Compilers use the 16-byte hooks only for what they take to be aligned to at least 8 bytes. This
/// catches stores of vectors, which clang's alignment sanitizer passes over.
HONE_HARDWARE void before_word_access(const void* pointer, std::size_t bytes, bool write) {
  if (bytes == 16 && block != nullptr) check_alignment(pointer, 8);
  before_access(pointer, bytes, write);
}

}  // namespace hone::host

#define HONE_HOOK extern "C" __attribute__((used)) HONE_HARDWARE
#define HONE_ACCESS_HOOK(kind, bytes, write)                \
  HONE_HOOK void __asan_##kind##bytes##_noabort(void* at) { \
    hone::host::before_word_access(at, bytes, write);       \
  }
#define HONE_ACCESS_HOOKS(bytes) \
  HONE_ACCESS_HOOK(load, bytes, false) HONE_ACCESS_HOOK(store, bytes, true)

HONE_ACCESS_HOOKS(1)
HONE_ACCESS_HOOKS(2)
HONE_ACCESS_HOOKS(4)
HONE_ACCESS_HOOKS(8)
HONE_ACCESS_HOOKS(16)

HONE_HOOK void __asan_loadN_noabort(void* at, long bytes) {
  hone::host::before_access(at, bytes, false);
}
HONE_HOOK void __asan_storeN_noabort(void* at, long bytes) {
  hone::host::before_access(at, bytes, true);
}
HONE_HOOK void __asan_handle_no_return() {}
HONE_HOOK void __asan_before_dynamic_init(const void* /*module*/) {}
HONE_HOOK void __asan_after_dynamic_init() {}
HONE_HOOK void __ubsan_handle_type_mismatch_v1(void* /*details*/, void* /*pointer*/) {
  hone::host::fault("misaligned address");
}

// Copies of structs, float4 among them, become calls of these. The linker sends them here.
extern "C" void* __real_memmove(void* to, const void* from, std::size_t bytes);
extern "C" void* __real_memset(void* to, int value, std::size_t bytes);

HONE_HOOK void* __wrap_memmove(void* to, const void* from, std::size_t bytes) {
  if (hone::host::block != nullptr) {
    hone::host::check_bounds(from, bytes, false);
    hone::host::check_bounds(to, bytes, true);
    hone::host::note_touch(from, false);
    hone::host::note_touch(to, true);
  }
  return __real_memmove(to, from, bytes);
}
HONE_HOOK void* __wrap_memcpy(void* to, const void* from, std::size_t bytes) {
  return __wrap_memmove(to, from, bytes);
}
HONE_HOOK void* __wrap_memset(void* to, int value, std::size_t bytes) {
  if (hone::host::block != nullptr) hone::host::check_bounds(to, bytes, true);
  return __real_memset(to, value, bytes);
}

HONE_HOOK void __assert_fail(const char* condition, const char* file, unsigned line,
                             const char* /*function*/) noexcept {
  char message[512];
  std::snprintf(message, sizeof message, "%s:%u: assertion `%s` failed", file, line, condition);
  hone::host::fault(message);
}

#undef HONE_ACCESS_HOOKS
#undef HONE_ACCESS_HOOK
#undef HONE_HOOK
