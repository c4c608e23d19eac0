#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/compiler.hpp"
#include "compiler/nvrtc_program.hpp"

namespace hone {

/// Compiles to cubins, with NVRTC unless a kernel needs nvcc. It needs no GPU.
class CudaCompiler final : public Compiler {
 public:
  /// `target` is such as "sm_90a".
  explicit CudaCompiler(std::string target) : target_(std::move(target)) {}

  std::optional<std::string> version() const override;
  std::string key(const Kernel& kernel) const override;
  Binary compile(const Kernel& kernel, const Deadline& deadline) const override;

  std::string ptx(const Kernel& kernel) const;

  /// For a process that compiles many configs of the same sources, on one thread.
  void precompile_headers() { precompiled_ = std::make_unique<PrecompiledHeaders>(); }

 private:
  int capability() const;
  std::vector<std::string> options() const;

  std::string target_;
  std::unique_ptr<PrecompiledHeaders> precompiled_;
};

/// Reads one kernel's resources from the log of `ptxas -v`. Nothing if the log does not name it.
std::optional<Resources> parse_ptxas_log(std::string_view log, std::string_view entry);

}  // namespace hone
