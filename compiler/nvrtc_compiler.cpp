#include "compiler/nvrtc_compiler.hpp"

#include <charconv>

#include "compiler/nvrtc_api.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/text.hpp"
#include "embedded/shim_files.hpp"
#include "system/cuda_search.hpp"

namespace hone {
namespace {

/// NVRTC has no standard library, and kernels written for nvcc expect a little of one.
const std::vector<SourceTree::File>& standard_headers() {
  static const std::vector<SourceTree::File> kFiles = [] {
    std::vector<SourceTree::File> files = embedded::shim_files();
    for (const std::string name :
         {"assert", "float", "limits", "math", "stddef", "stdint", "stdio", "stdlib", "string"}) {
      for (const std::string& form : {name + ".h", "c" + name})
        files.push_back({form, "#include <hone_standard.h>\n"});
    }
    return files;
  }();
  return kFiles;
}

/// A finished compile.
class Program {
 public:
  Program(const Kernel& kernel, std::vector<std::string> options, const Deadline& deadline) {
    create(kernel);
    // Since 12.9 NVRTC has a cache of its own, which starts the driver and loses ptxas's log.
    if (std::pair(api_.major, api_.minor) >= std::pair(12, 9)) options.emplace_back("--no-cache");
    if (const auto headers = cuda_include_folder()) options.push_back("-I" + headers->string());
    std::vector<const char*> words;
    words.reserve(options.size());
    for (const std::string& option : options) words.push_back(option.c_str());

    if (api_.set_flow_callback != nullptr) {
      const auto should_cancel = [](void* limit, void*) {
        return static_cast<const Deadline*>(limit)->passed() ? 1 : 0;
      };
      api_.set_flow_callback(program_.get(), should_cancel, const_cast<Deadline*>(&deadline));
    }
    const NvrtcApi::Result result =
        api_.compile_program(program_.get(), static_cast<int>(words.size()), words.data());
    if (result == NvrtcApi::kSuccess) return;
    if (deadline.passed()) fail(ErrorKind::timeout, "compiling {} took too long", kernel.symbol());
    reject_failed_demand(log());
    fail(ErrorKind::compile, "{} does not compile with {} ({}):\n{}", kernel.symbol(),
         to_string(kernel.constants), api_.get_error_string(result), trim(log()));
  }

  std::string log() const { return without_terminator(read(api_.get_log_size, api_.get_log)); }
  std::string lowered_name(const Kernel& kernel) const {
    const char* lowered = nullptr;
    check(api_.get_lowered_name(program_.get(), kernel.entry.c_str(), &lowered));
    return lowered;
  }

  std::string ptx() const { return without_terminator(read(api_.get_ptx_size, api_.get_ptx)); }
  std::string cubin() const { return read(api_.get_cubin_size, api_.get_cubin); }

 private:
  struct Destroy {
    void operator()(NvrtcApi::Program program) const { NvrtcApi::get().destroy_program(&program); }
  };

  static std::string without_terminator(const std::string& text) {
    return text.substr(0, text.find('\0'));
  }

  void create(const Kernel& kernel) {
    std::vector<const char*> names;
    std::vector<const char*> texts;
    for (const SourceTree::File* file : kernel.sources->closure(kernel.file, false)) {
      names.push_back(file->name.c_str());
      texts.push_back(file->text.c_str());
    }
    for (const SourceTree::File& shim : standard_headers()) {
      const auto is_it = [&](const char* name) { return shim.name == name; };
      if (std::any_of(names.begin(), names.end(), is_it)) continue;
      names.push_back(shim.name.c_str());
      texts.push_back(shim.text.c_str());
    }
    NvrtcApi::Program created = nullptr;
    check(api_.create_program(&created, kernel.stub().c_str(), "hone_stub.cu",
                              static_cast<int>(names.size()), texts.data(), names.data()));
    program_.reset(created);
    check(api_.add_name(created, kernel.entry.c_str()));
  }

  std::string read(NvrtcApi::GetSize get_size, NvrtcApi::GetBytes get) const {
    std::size_t size = 0;
    check(get_size(program_.get(), &size));
    std::string bytes(size, '\0');
    check(get(program_.get(), bytes.data()));
    return bytes;
  }

  void check(NvrtcApi::Result result) const {
    if (result != NvrtcApi::kSuccess) fail(ErrorKind::compile, "{}", api_.get_error_string(result));
  }

  const NvrtcApi& api_ = NvrtcApi::get();
  std::unique_ptr<void, Destroy> program_;
};

/// The 12 of "12 registers"; 0 if the label is absent.
int number_before(std::string_view text, std::string_view label) {
  const std::size_t end = text.find(label);
  if (end == std::string_view::npos) return 0;
  const std::size_t start = text.find_last_not_of("0123456789", end - 1) + 1;
  int number = 0;
  std::from_chars(text.data() + start, text.data() + end, number);
  return number;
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

std::vector<std::string> NvrtcCompiler::options() const {
  return {"-arch=" + target_, "-std=c++20", "-default-device", "-Xptxas=-v"};
}

std::optional<std::string> NvrtcCompiler::version() const {
  // Loading it takes longer than all the rest of a first call that needs no compile.
  static const std::optional<std::string> kOnDisk = nvrtc_release_on_disk();
  if (kOnDisk) return "NVRTC " + *kOnDisk;
  const NvrtcApi* api = NvrtcApi::find();
  if (api == nullptr) return std::nullopt;
  return fmt::format("NVRTC {}.{}", api->major, api->minor);
}

std::string NvrtcCompiler::key(const Kernel& kernel) const {
  return digest({kernel.source_digest(false), kernel.stub(), kernel.entry,
                 fmt::format("{}", fmt::join(options(), " "))});
}

Binary NvrtcCompiler::compile(const Kernel& kernel, const Deadline& deadline) const {
  const Program program(kernel, options(), deadline);
  const std::string symbol = program.lowered_name(kernel);
  const std::optional<Resources> resources = parse_ptxas_log(program.log(), symbol);
  if (!resources)
    fail(ErrorKind::compile, "{} has no __global__ function named {}", kernel.file, kernel.entry);
  return {program.cubin(), *resources, symbol};
}

std::string NvrtcCompiler::ptx(const Kernel& kernel) const {
  return Program(kernel, options(), {}).ptx();
}

}  // namespace hone
