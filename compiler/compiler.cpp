#include "compiler/compiler.hpp"

#include "compiler/cuda_compiler.hpp"
#include "compiler/host_compiler.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone {

std::string with_constants(const Config& constants) {
  return constants.empty() ? "" : " with " + to_string(constants);
}

void reject_failed_demand(std::string_view log) {
  constexpr std::string_view kStart = "hone: ";
  for (const std::string_view line : split(log, '\n')) {
    const std::size_t start = line.find(kStart);
    const std::size_t end = line.find(" (end)");
    // Compilers also show the source line, whatever else was wrong with it.
    if (line.find("failed") >= start || end == std::string_view::npos || end < start) continue;
    reject("{}", line.substr(start + kStart.size(), end - start - kStart.size()));
  }
}

void reject_unfilled(const Kernel& kernel, const std::vector<std::string>& symbols) {
  for (const std::string& name : kernel.unfilled) {
    const std::string mangled = fmt::format("{}{}", name.size(), name);
    for (const std::string& symbol : symbols) {
      if (symbol != name && !symbol.ends_with(mangled) && !symbol.ends_with(mangled + 'E'))
        continue;
      reject(
          R"({0} reads the __constant__ variable {1}, which nothing fills. Add {{"name": "{1}", )"
          R"("role": "constant", "type": ..., "size": ...}} to the manifest's "arguments")",
          kernel.symbol(), name);
    }
  }
}

std::unique_ptr<Compiler> make_compiler(const DeviceInfo& device) {
  if (device.is_host) return std::make_unique<HostCompiler>();
  return std::make_unique<CudaCompiler>(device.target());
}

}  // namespace hone
