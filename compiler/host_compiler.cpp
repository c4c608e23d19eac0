#include "compiler/host_compiler.hpp"

#include <link.h>

#include <regex>
#include <span>

#include "compiler/source_folder.hpp"
#include "core/compiler_options.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/text.hpp"
#include "embedded/prelude_files.hpp"
#include "system/cuda_search.hpp"
#include "system/process.hpp"

namespace hone {
namespace {

// What the prelude turns inline assembly into an error with.
constexpr std::string_view kInlinePtxMarker = "inline PTX needs a GPU";

const std::vector<std::string>& common_flags() {
  static const std::vector<std::string> kFlags = {
      "-std=c++20", "-O2", "-fno-unroll-loops", "-shared", "-fPIC", "-w", "-DHONE_HOST",
      "-fvisibility=hidden", "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics",
      "-fno-strict-aliasing", "-fno-math-errno", "-fwrapv", "-U_FORTIFY_SOURCE",
      // Half the time of a small compile would go on C++17's special functions, which CUDA lacks.
      "-D_GLIBCXX_BITS_SPECFUN_H",
      // The "kernel" flavour of the address sanitizer has no runtime: the prelude is its runtime.
      "-fsanitize=kernel-address,alignment", "-Wl,--wrap=memcpy,--wrap=memmove,--wrap=memset"};
  return kFlags;
}

// A call for every access, in place of shadow memory.
std::vector<std::string> sanitizer_flags(bool is_clang) {
  std::vector<std::string> flags;
  for (const char* setting : {"instrumentation-with-call-threshold=0", "stack=0", "globals=0"}) {
    if (is_clang) {
      flags.insert(flags.end(), {"-mllvm", fmt::format("-asan-{}", setting)});
    } else {
      flags.push_back(fmt::format("--param=asan-{}", setting));
    }
  }
  // A store after a load of the same address is checked too, so threads can switch between them.
  if (is_clang)
    flags.insert(flags.end(), {"-mllvm", "-asan-opt-same-temp=0", "-fno-sanitize-link-runtime"});
  return flags;
}

const std::string& recipe_digest() {
  static const std::string kDigest = [] {
    const std::vector<SourceTree::File> files = embedded::prelude_files();
    std::vector<std::string_view> parts(common_flags().begin(), common_flags().end());
    for (const SourceTree::File& file : files) parts.emplace_back(file.text);
    return digest(parts);
  }();
  return kDigest;
}

std::string adapt_line(std::string line) {
  static const std::regex kDynamicShared(
      R"((?:extern\s+((?:\w+\s+)*?)__shared__|__shared__\s+extern)\s+([^;\[]*?)(\w+)\s*\[\s*\]([^;]*);)");
  static const std::regex kAssembly(R"(\b(asm|__asm|__asm__)\b)");
  static const std::regex kUnroll(R"(^\s*#\s*pragma\s+unroll\b)");
  // std::regex recurses for each character, and no declaration is this long.
  constexpr std::size_t kLongestLine = 2000;
  const auto has = [&](const char* word) { return line.find(word) != std::string::npos; };
  if (line.size() > kLongestLine) return line;

  if (has("__shared__")) {
    line = std::regex_replace(line, kDynamicShared,
                              "$1 $2 (*const $3)$4 = ::hone::host::DynamicShared{};");
    // For CUDA __shared__ is an attribute, and here it is a keyword, which alignas may not follow.
    static const std::regex kAligned(R"(__shared__\s+(alignas\((?:[^()]|\([^()]*\))*\)))");
    line = std::regex_replace(line, kAligned, "$1 __shared__");
  }
  if (has("asm")) line = std::regex_replace(line, kAssembly, "HONE_INLINE_PTX");
  // It cannot be a macro: the standard library uses the same word.
  static const std::regex kNoInline(R"((^|\s)__noinline__\b)");
  if (has("__noinline__")) line = std::regex_replace(line, kNoInline, "$1");
  // Unrolled, checked code takes long to compile and gains nothing.
  if (has("unroll")) line = std::regex_replace(line, kUnroll, "//");
  return line;
}

/// Makes kernel<<<grid, block>>>(...) a plain call, which is only parsed.
std::string without_launch_settings(std::string source) {
  for (std::size_t open = 0; (open = source.find("<<<", open)) != std::string::npos; ++open) {
    const std::size_t close = source.find(">>>", open);
    const std::size_t call = source.find_first_not_of("> \t\r\n", close);
    if (call == std::string::npos || source[call] != '(' || source.find(';', open) < close)
      continue;
    std::replace_if(
        &source[open], &source[call], [](char c) { return c != '\n' && c != '\\'; }, ' ');
  }
  return source;
}

void write_stub(const std::filesystem::path& folder, const Kernel& kernel) {
  for (const SourceTree::File& file : embedded::prelude_files()) {
    write_file(folder / "hone" / file.name, file.text);
  }
  std::string variables;
  for (const std::string& name : kernel.variables)
    variables += fmt::format("HONE_VARIABLE({})", name);
  write_file(folder / "stub.cpp",
             fmt::format("#include \"compiler/prelude/prelude.hpp\"\n{}HONE_EXPORT_KERNEL({})\n"
                         "HONE_EXPORT_VARIABLES({})\n",
                         kernel.stub(), kernel.entry, variables));
}

/// The names of the variables in a shared object that has not been stripped.
std::vector<std::string> variables_in(const std::string& image) {
  const auto& header = *reinterpret_cast<const ElfW(Ehdr)*>(image.data());
  const std::span sections(reinterpret_cast<const ElfW(Shdr)*>(&image[header.e_shoff]),
                           header.e_shnum);
  std::vector<std::string> names;
  for (const auto& table : sections) {
    if (table.sh_type != SHT_SYMTAB) continue;
    for (const auto& symbol : std::span(reinterpret_cast<const ElfW(Sym)*>(&image[table.sh_offset]),
                                        table.sh_size / table.sh_entsize)) {
      if (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT)
        names.emplace_back(&image[sections[table.sh_link].sh_offset + symbol.st_name]);
    }
  }
  return names;
}

/// The compiler's errors in these libraries run to pages, and none of them says why.
std::string unsupported_library_in(const std::string& log) {
  for (const auto& [trace, name] : {std::pair{"/cub/", "CUB"},
                                    {"cooperative_groups", "cooperative groups"},
                                    {"nvcuda", "WMMA"},
                                    {"/curand", "cuRAND"}}) {
    if (log.find(trace) != std::string::npos)
      return fmt::format(". It uses {}, for which it needs a GPU", name);
  }
  return "";
}

[[noreturn]] void report_failure(const Kernel& kernel, const std::string& log) {
  reject_failed_demand(log);
  for (const std::string_view line : split(log, '\n')) {
    if (line.find(kInlinePtxMarker) == std::string_view::npos) continue;
    fail(ErrorKind::compile,
         "{} has inline PTX ({}), which needs a GPU. To run it on the host device, give it a plain "
         "C++ twin under #ifdef HONE_HOST",
         kernel.entry, line.substr(0, line.find(": ")));
  }
  fail(ErrorKind::compile, "{} does not compile for the host device{}{}:\n{}", kernel.entry,
       with_constants(kernel.constants), unsupported_library_in(log), trim(log));
}

}  // namespace

std::string adapt_for_host(std::string_view source) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (source.starts_with(kByteOrderMark)) source.remove_prefix(kByteOrderMark.size());
  const std::string without = without_launch_settings(std::string(source));
  std::string adapted;
  for (const std::string_view line : split(without, '\n')) {
    adapted += adapt_line(std::string(line)) + '\n';
  }
  return adapted;
}

HostCompiler::HostCompiler() {
  if (const auto chosen = environment("HONE_HOST_CXX")) {
    adopt(*chosen);
    return;
  }
  for (const char* program : {"clang++", "c++", "g++"}) {
    if (adopt(program)) return;
  }
}

HostCompiler::HostCompiler(const std::string& program) { adopt(program); }

bool HostCompiler::adopt(const std::string& program) {
  const std::optional<std::filesystem::path> path = find_program(program);
  if (!path) return false;
  const Deadline deadline(std::chrono::minutes(1));
  const ProgramOutput output = run_program({*path, "--version"}, deadline);
  // A clang without the standard library's headers is common, and of no use.
  const std::vector<std::string> probe = {
      *path, "-std=c++20", "-fsyntax-only", "-include", "cstddef", "-xc++", "-"};
  if (output.status != 0 || run_program(probe, deadline).status != 0) return false;
  program_ = *path;
  version_ = split(output.text, '\n').front();
  return true;
}

std::string HostCompiler::key(const Kernel& kernel) const {
  return digest({kernel.digest(true), recipe_digest(), HONE_HOST_PROCESSOR});
}

Binary HostCompiler::compile(const Kernel& kernel, const Deadline& deadline) const {
  if (const auto chosen = environment("HONE_HOST_CXX"); chosen && !version_) {
    fail(ErrorKind::unavailable, "HONE_HOST_CXX is {}, which is not a working C++20 compiler",
         quote(*chosen));
  }
  if (!version_) {
    fail(ErrorKind::unavailable,
         "the host device needs a C++20 compiler and found none. Install clang or g++, or set "
         "HONE_HOST_CXX to one");
  }
  const SourceFolder sources(kernel, true, adapt_for_host);
  const std::filesystem::path& folder = sources.path();
  write_stub(folder, kernel);

  std::vector<std::string> command = sanitizer_flags(version_->find("clang") != std::string::npos);
  command.insert(command.begin(), program_);
  command.insert(command.end(), common_flags().begin(), common_flags().end());
  for (std::string& option : compiler_options(kernel, true)) command.push_back(std::move(option));
  if (kernel.needs_nvcc)
    command.insert(command.end(), {"-DHONE_WITH_HOST_CODE", "-fexceptions", "-frtti"});
  if (kernel.unfilled.empty()) command.emplace_back("-s");
  if (!kernel.unfilled.empty() || kernel.needs_nvcc) {
    // The linker then keeps just the variables and the functions that this kernel refers to.
    command.insert(command.end(), {"-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"});
  }
  for (const std::filesystem::path& each : sources.include_folders())
    command.insert(command.end(), {"-I", each});
  command.insert(command.end(),
                 {"-I", folder / "hone", "-I", folder / "hone/compiler/prelude/include"});
  for (const std::filesystem::path& each : cuda_include_folders())
    command.insert(command.end(), {"-idirafter", each});
  command.insert(command.end(), {folder / "stub.cpp", "-o", folder / "kernel.so"});

  // With TMPDIR there, a compiler that is killed leaves nothing behind.
  const ProgramOutput output = run_program(command, deadline, {"TMPDIR=" + folder.string()});
  if (output.status == 0) {
    Binary binary{read_file(folder / "kernel.so")};
    reject_unfilled(kernel, variables_in(binary.image));
    return binary;
  }
  if (deadline.passed()) fail(ErrorKind::timeout, "compiling {} took too long", kernel.symbol());
  report_failure(kernel, output.text);
}

}  // namespace hone
