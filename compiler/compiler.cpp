#include "compiler/compiler.hpp"

#include "compiler/host_compiler.hpp"
#include "compiler/nvrtc_compiler.hpp"

namespace hone {

std::unique_ptr<Compiler> make_compiler(const DeviceInfo& device) {
  if (device.is_host) return std::make_unique<HostCompiler>();
  return std::make_unique<NvrtcCompiler>(device.target());
}

}  // namespace hone
