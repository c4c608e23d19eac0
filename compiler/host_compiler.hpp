#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "compiler/compiler.hpp"

namespace hone {

/// Compiles CUDA source into a shared object for the host device. The headers in prelude/ supply
/// CUDA's built-ins, and every load and store is made to call a bounds check there.
class HostCompiler final : public Compiler {
 public:
  /// Uses $HONE_HOST_CXX, else clang++, else the system's C++ compiler.
  HostCompiler();
  explicit HostCompiler(const std::string& program);

  std::optional<std::string> version() const override { return version_; }
  std::string key(const Kernel& kernel) const override;
  Binary compile(const Kernel& kernel, const Deadline& deadline) const override;

 private:
  bool adopt(const std::string& program);

  std::filesystem::path program_;
  std::optional<std::string> version_;
};

/// Rewrites the few CUDA constructs that macros cannot reach. Every line keeps its number.
std::string adapt_for_host(std::string_view source);

}  // namespace hone
