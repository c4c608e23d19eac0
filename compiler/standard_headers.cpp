#include "compiler/standard_headers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/hash.hpp"
#include "embedded/shim_files.hpp"

namespace hone {
namespace {

constexpr std::array kFromLibcudacxx = {"algorithm", "array",      "bit",         "complex",
                                        "concepts",  "functional", "iterator",    "limits",
                                        "numbers",   "numeric",    "optional",    "ratio",
                                        "span",      "tuple",      "type_traits", "utility"};

/// Device code cannot use these, but its files often include them. CUB names std::ostream.
constexpr std::array kForHostCode = {"iostream", "cublas_v2.h", "cublasLt.h"};

std::string from_libcudacxx(const std::string& name) {
  const std::string include = name == "algorithm" ? "hone_algorithm.h" : "cuda/std/" + name;
  return fmt::format("#include <{}>\nnamespace std {{ using namespace ::cuda::std; }}\n", include);
}

}  // namespace

const std::vector<SourceTree::File>& standard_headers() {
  static const std::vector<SourceTree::File> kFiles = [] {
    std::vector<SourceTree::File> files = embedded::shim_files();
    for (const std::string name :
         {"assert", "float", "limits", "math", "stddef", "stdint", "stdio", "stdlib", "string"}) {
      for (const std::string& form : {name + ".h", "c" + name})
        files.push_back({form, "#include <hone_standard.h>\n"});
    }
    for (const std::string name : kFromLibcudacxx) files.push_back({name, from_libcudacxx(name)});
    for (const std::string name : kForHostCode)
      files.push_back({name, "namespace std { class ostream; }\n"});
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

bool builds_on_libcudacxx(const Kernel& kernel) {
  constexpr std::array kPrefixes = {
      "cub/",   "cuda/",          "thrust/",      "cooperative_groups",
      "curand", "cuda_awbarrier", "cuda_pipeline"};
  return std::ranges::any_of(kernel.outside_headers(false), [&](const std::string& header) {
    return std::ranges::count(kFromLibcudacxx, header) > 0 ||
           std::ranges::any_of(kPrefixes,
                               [&](const char* each) { return header.starts_with(each); });
  });
}

}  // namespace hone
