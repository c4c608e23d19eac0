#include "compiler/nvrtc_compiler.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "compiler/nvrtc_api.hpp"
#include "compiler/ptx.hpp"
#include "compiler/source_folder.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/text.hpp"
#include "embedded/shim_files.hpp"
#include "system/cuda_search.hpp"

namespace hone {
namespace {

constexpr std::array kFromLibcudacxx = {"iterator", "limits", "type_traits", "utility"};

/// NVRTC has no standard library, and kernels written for nvcc expect a little of one.
const std::vector<SourceTree::File>& standard_headers() {
  static const std::vector<SourceTree::File> kFiles = [] {
    std::vector<SourceTree::File> files = embedded::shim_files();
    for (const std::string name :
         {"assert", "float", "limits", "math", "stddef", "stdint", "stdio", "stdlib", "string"}) {
      for (const std::string& form : {name + ".h", "c" + name})
        files.push_back({form, "#include <hone_standard.h>\n"});
    }
    for (const std::string name : kFromLibcudacxx) {
      files.push_back(
          {name,
           fmt::format("#include <cuda/std/{}>\nnamespace std {{ using namespace ::cuda::std; }}\n",
                       name)});
    }
    files.push_back(
        {"iostream", "namespace std { class ostream; }\n"});  // CUB names it in CUDA 12.4.
    return files;
  }();
  return kFiles;
}

const std::string& standard_headers_digest() {
  static const std::string kDigest = [] {
    std::vector<std::string_view> parts;
    for (const SourceTree::File& file : standard_headers())
      parts.insert(parts.end(), {file.name, file.text});
    return digest(parts);
  }();
  return kDigest;
}

bool builds_on_libcudacxx(const std::string& header) {
  constexpr std::array kPrefixes = {
      "cub/",   "cuda/",          "thrust/",      "cooperative_groups",
      "curand", "cuda_awbarrier", "cuda_pipeline"};
  return std::ranges::count(kFromLibcudacxx, header) > 0 ||
         std::any_of(kPrefixes.begin(), kPrefixes.end(),
                     [&](const char* prefix) { return header.starts_with(prefix); });
}

/// How to get a toolkit's header that a log says is missing.
std::string missing_header_remedy(std::string_view log) {
  constexpr std::array<std::pair<const char*, const char*>, 8> kWheels = {
      {{"cub/", "cuda-cccl"},
       {"cuda/", "cuda-cccl"},
       {"thrust/", "cuda-cccl"},
       {"nv/", "cuda-cccl"},
       {"curand", "curand"},
       {"cuda_", "cuda-runtime"},
       {"cooperative_groups", "cuda-runtime"},
       {"mma.h", "cuda-runtime"}}};
  for (const auto& [prefix, wheel] : kWheels) {
    if (log.find(fmt::format("open source file \"{}", prefix)) != std::string_view::npos)
      return "\n" + cuda_library_remedy(wheel);
  }
  return {};
}

/// A finished compile.
class Program {
 public:
  Program(const NvrtcApi& api, const Kernel& kernel, std::vector<std::string> options,
          const Deadline& deadline)
      : api_(api), program_(nullptr, {&api}) {
    // NVRTC finds a header in memory only by its exact name, which does for a tree that needs
    // nothing else.
    const bool is_closed = !kernel.sources->layout() && kernel.outside_headers(false).empty();
    is_closed ? create_in_memory(kernel, options) : create_on_disk(kernel, options);
    check(api_.add_name(program_.get(), kernel.entry.c_str()));
    for (const std::string& name : kernel.variables)
      check(api_.add_name(program_.get(), ("&" + name).c_str()));
    // Since 12.9 NVRTC has a cache of its own, which starts the driver and loses ptxas's log.
    if (std::pair(api_.major, api_.minor) >= std::pair(12, 9)) options.emplace_back("--no-cache");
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
    fail(ErrorKind::compile, "{} does not compile with {} ({}):\n{}{}", kernel.symbol(),
         to_string(kernel.constants), api_.get_error_string(result), trim(log()),
         missing_header_remedy(log()));
  }

  std::string log() const { return without_terminator(read(api_.get_log_size, api_.get_log)); }
  std::string lowered_name(const std::string& expression) const {
    const char* lowered = nullptr;
    check(api_.get_lowered_name(program_.get(), expression.c_str(), &lowered));
    return lowered;
  }

  std::string ptx() const { return without_terminator(read(api_.get_ptx_size, api_.get_ptx)); }
  std::string cubin() const { return read(api_.get_cubin_size, api_.get_cubin); }

 private:
  struct Destroy {
    const NvrtcApi* api;
    void operator()(NvrtcApi::Program program) const { api->destroy_program(&program); }
  };

  static std::string without_terminator(const std::string& text) {
    return text.substr(0, text.find('\0'));
  }

  void create(const Kernel& kernel, const std::string& name,
              const std::vector<const SourceTree::File*>& headers) {
    std::vector<const char*> names;
    std::vector<const char*> texts;
    for (const SourceTree::File* file : headers) {
      names.push_back(file->name.c_str());
      texts.push_back(file->text.c_str());
    }
    NvrtcApi::Program created = nullptr;
    check(api_.create_program(&created, kernel.stub().c_str(), name.c_str(),
                              static_cast<int>(names.size()), texts.data(), names.data()));
    program_.reset(created);
  }

  void create_in_memory(const Kernel& kernel, std::vector<std::string>& options) {
    create(kernel, "hone_stub.cu", kernel.sources->closure(kernel.file, false));
    options.emplace_back("--no-source-include");  // Or it would look in the working directory.
  }

  void create_on_disk(const Kernel& kernel, std::vector<std::string>& options) {
    const SourceFolder& sources = sources_.emplace(kernel, false);
    create(kernel, sources.path() / "hone_stub.cu", {});
    std::vector<std::filesystem::path> folders = sources.include_folders();
    folders.push_back(sources.path() / "standard");
    for (const SourceTree::File& file : standard_headers())
      write_file(folders.back() / file.name, file.text);
    for (std::filesystem::path& folder : cuda_include_folders(api_.path))
      folders.push_back(std::move(folder));
    for (const std::filesystem::path& folder : folders) options.push_back("-I" + folder.string());
    // The stand-ins and libcu++ define the same macros, and warnings of that would bury any error.
    options.emplace_back("--diag-suppress=47");
    if (std::ranges::any_of(kernel.outside_headers(false), builds_on_libcudacxx))
      options.emplace_back("-DHONE_WITH_LIBCUDACXX");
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

  const NvrtcApi& api_;
  std::optional<SourceFolder> sources_;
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

int NvrtcCompiler::capability() const { return std::stoi(target_.substr(target_.find('_') + 1)); }

std::vector<std::string> NvrtcCompiler::options() const {
  return {"-arch=" + target_, "-std=c++20", "-default-device", "-Xptxas=-v"};
}

std::optional<std::string> NvrtcCompiler::version() const {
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

std::string NvrtcCompiler::key(const Kernel& kernel) const {
  return digest({kernel.digest(false), standard_headers_digest(),
                 fmt::format("{}", fmt::join(options(), " "))});
}

Binary NvrtcCompiler::compile(const Kernel& kernel, const Deadline& deadline) const {
  const Program program(NvrtcApi::get(capability()), kernel, options(), deadline);
  const std::string symbol = program.lowered_name(kernel.entry);
  const std::optional<Resources> resources = parse_ptxas_log(program.log(), symbol);
  if (!resources)
    fail(ErrorKind::compile, "{} has no __global__ function named {}", kernel.file, kernel.entry);
  const std::string ptx = program.ptx();
  if (!kernel.unfilled.empty()) reject_unfilled(kernel, constants_read_in(ptx, symbol));
  Binary binary{program.cubin(), *resources, symbol};
  binary.resources.launch_bound = launch_bound_in(ptx, symbol);
  for (const std::string& name : kernel.variables)
    binary.variables.push_back(program.lowered_name("&" + name));
  return binary;
}

std::string NvrtcCompiler::ptx(const Kernel& kernel) const {
  return Program(NvrtcApi::get(capability()), kernel, options(), {}).ptx();
}

}  // namespace hone
