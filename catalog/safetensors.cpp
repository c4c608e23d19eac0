#include "catalog/safetensors.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "system/files.hpp"

namespace hone {
namespace {

// Room for some 30,000 tensors.
constexpr std::uint64_t kMostSafetensorsHeader = 4 << 20;

bool is_list_of_counts(const Json& json) {
  return json.is_array() && std::all_of(json.begin(), json.end(), [](const Json& each) {
           return each.is_number_unsigned() && each.get<std::uint64_t>() < std::uint64_t{1} << 62;
         });
}

NamedTensor read_tensor(const std::string& name, const Json& entry, std::string_view data) {
  const auto member = [&](const char* key) {
    return entry.is_object() ? entry.value(key, Json()) : Json();
  };
  const Json range = member("data_offsets");
  if (!member("dtype").is_string() || !is_list_of_counts(member("shape")) ||
      !is_list_of_counts(range) || range.size() != 2)
    reject("{} lacks a proper dtype, shape or data_offsets", quote(name));
  const auto type_name = entry["dtype"].get<std::string>();
  const std::optional<DType> type = dtype_named(lower_case(type_name));
  if (!type) reject("{} is of type {}, which hone cannot read", quote(name), quote(type_name));

  NamedTensor tensor{name, *type, entry["shape"].get<std::vector<i64>>(), nullptr};
  double bytes = size_of(tensor.type);
  for (const i64 extent : tensor.extents) bytes *= static_cast<double>(extent);
  const auto begin = range[0].get<i64>();
  const auto end = range[1].get<i64>();
  if (static_cast<double>(end - begin) != bytes)
    reject("{} has {} bytes, and its shape needs {}", quote(name), end - begin, bytes);
  if (end > std::ssize(data))
    reject("it is truncated: {} ends {} bytes past the end of the file", quote(name),
           end - std::ssize(data));
  tensor.data = data.data() + begin;
  return tensor;
}

std::vector<NamedTensor> read_tensors(std::string_view file) {
  if (file.starts_with("PK\3\4"))
    reject("it is a PyTorch pickle, not safetensors. Convert it, or load it from Python");
  if (file.starts_with("\x80\2\x8A"))
    reject("it is a PyTorch pickle in the format from before 1.6. If you trust it, save it again");
  if (file.starts_with("GGUF"))
    reject("it is a GGUF file, not safetensors. Use the checkpoint that it was made from");
  if (file.starts_with("version https://git-lfs"))
    reject("it is only a Git LFS pointer. Fetch the real file");
  std::uint64_t length = 0;
  if (file.size() <= sizeof length) reject("it is truncated: it has only {} bytes", file.size());
  std::memcpy(&length, file.data(), sizeof length);
  file.remove_prefix(sizeof length);
  if (!file.starts_with('{')) reject("it is not a safetensors file");
  if (length > kMostSafetensorsHeader)
    reject("its header has {} bytes, and the limit is {}", length, kMostSafetensorsHeader);
  if (length > file.size()) reject("it is truncated: it ends inside its header");

  const Json header = parse_json(file.substr(0, length), "its header");
  std::vector<NamedTensor> tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name != "__metadata__") tensors.push_back(read_tensor(name, entry, file.substr(length)));
  }
  return tensors;
}

}  // namespace

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path) try {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) reject("{}", last_system_error());
  if (!S_ISREG(status.st_mode)) reject("it is not a file");
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) reject("it is empty");
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) reject("{}", last_system_error());
  mapping_ = {start, [size](void* mapped) { munmap(mapped, size); }};
  tensors_ = read_tensors({static_cast<const char*>(start), size});
} catch (const Error& error) {
  reject("cannot read {}: {}", path.string(), error.what());
}

}  // namespace hone
