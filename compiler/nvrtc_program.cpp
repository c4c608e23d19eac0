#include "compiler/nvrtc_program.hpp"

#include <algorithm>
#include <array>

#include "compiler/compiler.hpp"
#include "compiler/standard_headers.hpp"
#include "core/compiler_options.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "system/cuda_search.hpp"

namespace hone {
namespace {

// CUTLASS does not fit NVRTC's default. Only what is used of it takes memory.
constexpr std::size_t kPrecompiledHeapBytes = std::size_t{1} << 30;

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

std::string remedy_for(const Kernel& kernel, std::string_view log) {
  if (std::string remedy = missing_header_remedy(log); !remedy.empty()) return remedy;
  if (!kernel.sources->layout()) return {};
  constexpr std::array kSignsInTheLog = {"open source file",      "identifier \"cu",
                                         "host function",         "<<<",
                                         "\"std\" has no member", "main("};
  if (std::ranges::none_of(kSignsInTheLog, [&](const char* sign) {
        return log.find(sign) != std::string_view::npos;
      }))
    return {};
  return "\nNVRTC takes device code only. If the source has host code in it too, add "
         "\"compiler\": \"nvcc\" to the manifest";
}

std::string without_terminator(const std::string& text) { return text.substr(0, text.find('\0')); }

}  // namespace

NvrtcSources::NvrtcSources(const NvrtcApi& api, const Kernel& kernel) : folder_(kernel, false) {
  std::vector<std::filesystem::path> folders = folder_.include_folders();
  folders.push_back(path() / "standard");
  for (const SourceTree::File& file : standard_headers())
    write_file(folders.back() / file.name, file.text);
  for (std::filesystem::path& folder : cuda_include_folders(api.path))
    folders.push_back(std::move(folder));
  for (const std::filesystem::path& folder : folders) options_.push_back("-I" + folder.string());
  // The stand-ins and libcu++ define the same macros, and warnings of that would bury any error.
  options_.emplace_back("--diag-suppress=47");
  if (builds_on_libcudacxx(kernel)) options_.emplace_back("-DHONE_WITH_LIBCUDACXX");
}

const NvrtcSources* PrecompiledHeaders::sources_for(const NvrtcApi& api, const Kernel& kernel) {
  if (api.set_pch_heap_size == nullptr || kernel.leading_headers.empty() ||
      !builds_on_libcudacxx(kernel))
    return nullptr;
  if (kept_.empty()) api.set_pch_heap_size(kPrecompiledHeapBytes);
  Kept& kept =
      kept_.try_emplace({kernel.sources, kernel.leading_headers}, api, kernel).first->second;
  kept.sources.add(kernel);
  // Other macros would make NVRTC write another file of hundreds of megabytes.
  const bool is_alike = std::ranges::equal(
      kept.options, kernel.options, [](const std::string& first, const std::string& now) {
        return first == now || (first.starts_with("--maxrreg") && now.starts_with("--maxrreg"));
      });
  return is_alike ? &kept.sources : nullptr;
}

NvrtcProgram::NvrtcProgram(const NvrtcApi& api, const Kernel& kernel,
                           std::vector<std::string> options, const Deadline& deadline,
                           PrecompiledHeaders* precompiled)
    : api_(api), program_(nullptr, {&api}) {
  for (const auto& more : {create(kernel, precompiled), compiler_options(kernel, false)})
    options.insert(options.end(), more.begin(), more.end());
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
  fail(ErrorKind::compile, "{} does not compile{} ({}):\n{}{}", kernel.symbol(),
       with_constants(kernel.constants), api_.get_error_string(result), trim(log()),
       remedy_for(kernel, log()));
}

std::vector<std::string> NvrtcProgram::create(const Kernel& kernel,
                                              PrecompiledHeaders* precompiled) {
  // NVRTC finds a header in memory only by its exact name, which does for a tree that needs nothing
  // else. Without the option it would also look in the working directory.
  if (!kernel.sources->layout() && kernel.outside_headers(false).empty()) {
    create(kernel.stub(), "hone_stub.cu", kernel.sources->closure(kernel.file, false));
    return {"--no-source-include"};
  }
  const NvrtcSources* kept =
      precompiled != nullptr ? precompiled->sources_for(api_, kernel) : nullptr;
  const NvrtcSources& sources = kept != nullptr ? *kept : sources_.emplace(api_, kernel);
  std::vector<std::string> options = sources.options();
  std::string start = "#include <hone_implicit.h>\n";
  if (kept != nullptr) {
    for (const std::string& header : kernel.leading_headers)
      start += fmt::format("#include <{}>\n", header);
    start += "#pragma nv_hdrstop\n";
    options.insert(options.end(),
                   {"--pch", "--pch-messages=false", "--pch-dir=" + sources.path().string()});
  }
  create(start + kernel.stub(), sources.path() / "hone_stub.cu", {});
  return options;
}

void NvrtcProgram::create(const std::string& stub, const std::string& name,
                          const std::vector<const SourceTree::File*>& headers) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const SourceTree::File* file : headers) {
    names.push_back(file->name.c_str());
    texts.push_back(file->text.c_str());
  }
  NvrtcApi::Program created = nullptr;
  check(api_.create_program(&created, stub.c_str(), name.c_str(), static_cast<int>(names.size()),
                            texts.data(), names.data()));
  program_.reset(created);
}

std::string NvrtcProgram::log() const {
  return without_terminator(read(api_.get_log_size, api_.get_log));
}

std::string NvrtcProgram::lowered_name(const std::string& expression) const {
  const char* lowered = nullptr;
  check(api_.get_lowered_name(program_.get(), expression.c_str(), &lowered));
  return lowered;
}

std::string NvrtcProgram::ptx() const {
  return without_terminator(read(api_.get_ptx_size, api_.get_ptx));
}

std::string NvrtcProgram::read(NvrtcApi::GetSize get_size, NvrtcApi::GetBytes get) const {
  std::size_t size = 0;
  check(get_size(program_.get(), &size));
  std::string bytes(size, '\0');
  check(get(program_.get(), bytes.data()));
  return bytes;
}

void NvrtcProgram::check(NvrtcApi::Result result) const {
  if (result != NvrtcApi::kSuccess) fail(ErrorKind::compile, "{}", api_.get_error_string(result));
}

}  // namespace hone
