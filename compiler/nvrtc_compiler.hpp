#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/compiler.hpp"

namespace hone {

/// Compiles to cubins. It needs no GPU.
class NvrtcCompiler final : public Compiler {
 public:
  /// `target` is such as "sm_90a".
  explicit NvrtcCompiler(std::string target) : target_(std::move(target)) {}

  std::optional<std::string> version() const override;
  std::string key(const Kernel& kernel) const override;
  Binary compile(const Kernel& kernel, const Deadline& deadline) const override;

  std::string ptx(const Kernel& kernel) const;

 private:
  int capability() const;
  std::vector<std::string> options() const;

  std::string target_;
};

/// Reads one kernel's resources from the log of `ptxas -v`. Nothing if the log does not name it.
std::optional<Resources> parse_ptxas_log(std::string_view log, std::string_view entry);

}  // namespace hone
