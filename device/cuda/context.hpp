#pragma once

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

/// The calling thread's context if it is on this GPU, or else the GPU's primary context. That one
/// is shared with the rest of the process, and is never released or reset.
inline CUcontext adopt_context(int gpu) {
  CUcontext context = nullptr;
  if (current_gpu() == gpu) {
    check(driver().context_current(&context), "find the current context");
  } else {
    check(driver().primary_context_retain(&context, gpu), "create a context");
  }
  return context;
}

/// Makes a context current for a while, and leaves the thread as it was found.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context) noexcept {
    CUcontext current = nullptr;
    driver().context_current(&current);
    pushed_ = current != context && driver().context_push(context) == CUDA_SUCCESS;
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
