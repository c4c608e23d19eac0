#include "compiler/nvcc_program.hpp"

#include "compiler/compiler.hpp"
#include "compiler/source_folder.hpp"
#include "core/compiler_options.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "system/cuda_search.hpp"
#include "system/process.hpp"

namespace hone {
namespace {

/// That of the toolkit whose headers are in use, since the driver is known to be new enough for it.
std::filesystem::path find_nvcc() {
  for (const std::filesystem::path& headers : cuda_include_folders()) {
    for (const char* relative : {"../bin/nvcc", "../../../bin/nvcc"}) {
      if (const auto program = find_program(headers / relative)) return *program;
    }
  }
  if (const auto program = find_program("nvcc")) return *program;
  fail(ErrorKind::unavailable,
       "this kernel asks for nvcc, which is neither in the CUDA toolkit nor on PATH. Install a "
       "toolkit and g++, or copy the device code into a file of its own, which needs neither");
}

std::string anchor(std::size_t index) { return fmt::format("hone_anchor_{}_", index); }

}  // namespace

NvccProgram::NvccProgram(const Kernel& kernel, const std::string& target,
                         const Deadline& deadline) {
  const SourceFolder sources(kernel, false);
  const std::filesystem::path& folder = sources.path();
  const auto run = [&](std::vector<std::string> command) {
    command.insert(command.begin(), {find_nvcc(), "-arch=" + target});
    for (std::string& option : compiler_options(kernel, false))
      command.push_back(std::move(option));
    const ProgramOutput output = run_program(command, deadline, {"TMPDIR=" + folder.string()});
    log_ += output.text;
    if (output.status == 0) return;
    if (deadline.passed()) fail(ErrorKind::timeout, "compiling {} took too long", kernel.symbol());
    reject_failed_demand(log_);
    fail(ErrorKind::compile, "{} does not compile{} (nvcc):\n{}", kernel.symbol(),
         with_constants(kernel.constants), trim(log_));
  };

  // Taking an address instantiates a template, and shows its mangled name in the PTX.
  std::vector<std::string> expressions = {kernel.entry};
  for (const std::string& name : kernel.variables) expressions.push_back("&" + name);
  std::string stub = kernel.stub();
  for (std::size_t index = 0; index < expressions.size(); ++index) {
    stub += fmt::format("__device__ const volatile void* {} = (const volatile void*){};\n",
                        anchor(index), expressions[index]);
  }
  write_file(folder / "stub.cu", stub);

  std::vector<std::string> to_ptx = {
      "--ptx", "-std=c++20",        "--expt-relaxed-constexpr", "--extended-lambda",
      "-o",    folder / "stub.ptx", folder / "stub.cu"};
  // nvcc runs its steps through a shell, which must never see the names of a user's folders.
  for (const std::filesystem::path& included : sources.include_folders()) {
    const std::filesystem::path link = folder / fmt::format("include-{}", to_ptx.size());
    std::filesystem::create_directory_symlink(included, link);
    to_ptx.push_back("-I" + link.string());
  }
  run(to_ptx);
  ptx_ = read_file(folder / "stub.ptx");
  take_names(expressions);
  write_file(folder / "stub.ptx", ptx_);
  run({"--cubin", "-Xptxas=-v,--entry=" + names_.at(kernel.entry), "-o", folder / "stub.cubin",
       folder / "stub.ptx"});
  cubin_ = read_file(folder / "stub.cubin");
}

// A line is ".global .u64 hone_anchor_0_ = NAME;", or has generic(NAME) for a variable.
void NvccProgram::take_names(const std::vector<std::string>& expressions) {
  for (std::size_t index = 0; index < expressions.size(); ++index) {
    const std::string label = anchor(index) + " = ";
    const std::size_t at = ptx_.find(label);
    if (at == std::string::npos)
      fail(ErrorKind::compile, "{} is not a kernel or a device variable", expressions[index]);
    const std::size_t end = ptx_.find(';', at);
    const std::string value = ptx_.substr(at + label.size(), end - at - label.size());
    const std::size_t start = value.find('(') + 1;
    names_[expressions[index]] = value.substr(start, value.find(')') - start);
    const std::size_t line = ptx_.rfind('\n', at);
    ptx_.erase(line, end + 1 - line);
  }
}

}  // namespace hone
