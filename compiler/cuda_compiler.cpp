#include "compiler/cuda_compiler.hpp"

#include <charconv>

#include "compiler/nvcc_program.hpp"
#include "compiler/ptx.hpp"
#include "compiler/standard_headers.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "system/cuda_search.hpp"

namespace hone {
namespace {

/// The 12 of "12 registers"; 0 if the label is absent.
int number_before(std::string_view text, std::string_view label) {
  const std::size_t end = text.find(label);
  if (end == std::string_view::npos) return 0;
  const std::size_t start = text.find_last_not_of("0123456789", end - 1) + 1;
  int number = 0;
  std::from_chars(text.data() + start, text.data() + end, number);
  return number;
}

template <class Program>
Binary binary_of(const Program& program, const Kernel& kernel) {
  const std::string& symbol = program.lowered_name(kernel.entry);
  const std::optional<Resources> resources = parse_ptxas_log(program.log(), symbol);
  if (!resources)
    fail(ErrorKind::compile, "{} has no __global__ function named {}", kernel.file, kernel.entry);
  const std::string& ptx = program.ptx();
  if (!kernel.unfilled.empty()) reject_unfilled(kernel, constants_read_in(ptx, symbol));
  Binary binary{program.cubin(), *resources, symbol};
  binary.resources.launch_bound = launch_bound_in(ptx, symbol);
  for (const std::string& name : kernel.variables)
    binary.variables.push_back(program.lowered_name("&" + name));
  return binary;
}

}  // namespace

std::optional<Resources> parse_ptxas_log(std::string_view log, std::string_view entry) {
  constexpr std::string_view kHeading = "Compiling entry function";
  const std::size_t start = log.find(fmt::format("{} '{}'", kHeading, entry));
  if (start == std::string_view::npos) return std::nullopt;
  log.remove_prefix(start + kHeading.size());
  log = log.substr(0, log.find(kHeading));
  return Resources{.registers = number_before(log, " registers"),
                   .spill_bytes = number_before(log, " bytes spill stores") +
                                  number_before(log, " bytes spill loads"),
                   .stack_bytes = number_before(log, " bytes stack frame"),
                   .static_shared_bytes = number_before(log, " bytes smem")};
}

int CudaCompiler::capability() const { return std::stoi(target_.substr(target_.find('_') + 1)); }

std::vector<std::string> CudaCompiler::options() const {
  return {"-arch=" + target_, "-std=c++20", "-default-device", "-Xptxas=-v"};
}

std::optional<std::string> CudaCompiler::version() const {
  // Loading it takes longer than all the rest of a first call that needs no compile.
  static const std::optional<std::string> kOnDisk = nvrtc_release_on_disk();
  NvrtcApi::Release release;
  if (kOnDisk && std::sscanf(kOnDisk->c_str(), "%3d.%3d", &release.first, &release.second) == 2 &&
      release >= NvrtcApi::oldest_for(capability()))
    return "NVRTC " + *kOnDisk;
  const NvrtcApi* api = NvrtcApi::find(capability());
  if (api == nullptr) return std::nullopt;
  return fmt::format("NVRTC {}.{}", api->major, api->minor);
}

std::string CudaCompiler::key(const Kernel& kernel) const {
  return digest({kernel.digest(false), standard_headers_digest(),
                 fmt::format("{}", fmt::join(options(), " "))});
}

Binary CudaCompiler::compile(const Kernel& kernel, const Deadline& deadline) const {
  if (kernel.needs_nvcc) return binary_of(NvccProgram(kernel, target_, deadline), kernel);
  const NvrtcApi& api = NvrtcApi::get(capability());
  return binary_of(NvrtcProgram(api, kernel, options(), deadline, precompiled_.get()), kernel);
}

std::string CudaCompiler::ptx(const Kernel& kernel) const {
  if (kernel.needs_nvcc) return NvccProgram(kernel, target_, {}).ptx();
  return NvrtcProgram(NvrtcApi::get(capability()), kernel, options(), {}, nullptr).ptx();
}

}  // namespace hone
