#pragma once

#include <stdexcept>
#include <string>

#include "hone/export.hpp"

namespace hone {

enum class ErrorKind {
  invalid_argument,  ///< The caller's mistake: an unknown name, an illegal shape, a bad pointer.
  unavailable,       ///< A driver, library, compiler or device is missing.
  out_of_memory,
  compile,  ///< The message carries the compiler's log.
  launch,   ///< The device refused the work and is still usable.
  fault,    ///< A kernel went wrong while it ran. On a GPU only a new process recovers.
  timeout,
  cache,
  tuning,  ///< No candidate passed its checks, or the worker could not do its job.
  interrupted,
};

/// Everything that hone throws. The message names the cause and, where there is one, the remedy.
class HONE_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace hone
