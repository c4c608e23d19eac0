#pragma once

#include <cstdint>
#include <optional>

#include "device/cuda/driver.hpp"

namespace hone::cuda {

/// The GPU of the calling thread's context, if it has one.
inline std::optional<int> current_gpu() {
  CUcontext context = nullptr;
  check(driver().context_current(&context), "find the current context");
  if (context == nullptr) return std::nullopt;
  CUdevice gpu = 0;
  check(driver().context_device(&gpu), "find the current GPU");
  return gpu;
}

/// Unlike a context's handle, this is never used again for another.
inline std::uint64_t current_context_id() {
  unsigned long long id = 0;
  check(driver().context_id(nullptr, &id), "find the current context");
  return id;
}

/// A GPU, with the context for threads that have none of their own on it.
struct Home {
  int gpu;
  CUcontext context = nullptr;

  /// That is the calling thread's context if it is on this GPU, or else the GPU's primary context,
  /// which is never released or reset. A green context may end at any time, so it is not adopted.
  explicit Home(int index) : gpu(index) {
    CUgreenCtx green = nullptr;
    if (current_gpu() == gpu && driver().stream_green_context(nullptr, &green) == CUDA_SUCCESS &&
        green == nullptr) {
      check(driver().context_current(&context), "find the current context");
    } else {
      check(driver().primary_context_retain(&context, gpu), "create a context");
    }
  }
};

/// Stays in the caller's context if that is on the GPU, since the null stream is the context's own.
/// Otherwise it makes the home context current for a while.
class ContextScope {
 public:
  explicit ContextScope(const Home& home) noexcept {
    CUcontext current = nullptr;
    CUdevice gpu = 0;
    driver().context_current(&current);
    const bool serves =
        current == home.context ||
        (current != nullptr && driver().context_device(&gpu) == CUDA_SUCCESS && gpu == home.gpu);
    pushed_ = !serves && driver().context_push(home.context) == CUDA_SUCCESS;
  }
  ~ContextScope() {
    CUcontext popped = nullptr;
    if (pushed_) driver().context_pop(&popped);
  }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  bool pushed_;
};

/// Lets this thread load modules, make handles and free memory while some stream is being captured.
class RelaxedCapture {
 public:
  RelaxedCapture() { driver().capture_exchange_mode(&mode_); }
  ~RelaxedCapture() { driver().capture_exchange_mode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace hone::cuda
