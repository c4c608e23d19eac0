// Exports a kernel in the form that the host device calls.
#pragma once

#include <type_traits>
#include <utility>

#include "compiler/prelude/block.hpp"

namespace hone::host {

inline thread_local volatile char static_shared_anchor;

template <auto kKernel>
struct Entry;

template <class... Parameters, void (*kKernel)(Parameters...)>
struct Entry<kKernel> {
  static constexpr int kBytes[] = {static_cast<int>(sizeof(Parameters))..., 0};

  template <std::size_t... kIndex>
  HONE_HARDWARE static void call(void* const* arguments, std::index_sequence<kIndex...> /*all*/) {
    kKernel(*static_cast<const Parameters*>(arguments[kIndex])...);
  }

  HONE_HARDWARE static void run_thread(void* const* arguments) {
    call(arguments, std::index_sequence_for<Parameters...>());
  }

  HONE_HARDWARE static void touch_static_shared() { static_shared_anchor = 0; }

  static constexpr Module kModule = {
      run_thread,       sizeof...(Parameters), kBytes, &block, shared_arena,
      &shared_is_fixed, touch_static_shared};
};

}  // namespace hone::host

#define HONE_EXPORT_KERNEL(...)                                                                 \
  extern "C" __attribute__((visibility("default"))) const hone::host::Module hone_host_module = \
      hone::host::Entry<&__VA_ARGS__>::kModule;

#define HONE_VARIABLE(name) {&name, sizeof name},
#define HONE_EXPORT_VARIABLES(...)                  \
  extern "C" __attribute__((visibility("default"))) \
  const hone::host::Variable hone_host_variables[] = {__VA_ARGS__{}};
