#include "compiler/cubin.hpp"

#include <elf.h>
#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "core/hash.hpp"

namespace hone {

std::string machine_code_digest(const Binary& binary) {
  const std::string& image = binary.image;
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(image.data());
  const std::span sections(reinterpret_cast<const Elf64_Shdr*>(&image[header.e_shoff]),
                           header.e_shnum);
  const auto name_of = [&](const Elf64_Shdr& section) {
    return std::string_view(&image[sections[header.e_shstrndx].sh_offset + section.sh_name]);
  };
  // A kernel's sections end with its name, as .text.NAME and .nv.shared.NAME do.
  std::vector<std::string_view> other_kernels;
  for (const Elf64_Shdr& section : sections) {
    constexpr std::string_view kText = ".text";
    const std::string_view name = name_of(section);
    if (name.starts_with(".text.") && name.substr(kText.size() + 1) != binary.symbol)
      other_kernels.push_back(name.substr(kText.size()));
  }

  const Resources& used = binary.resources;
  std::vector<std::string> parts = {fmt::format("{} {} {} {}", used.registers, used.stack_bytes,
                                                used.static_shared_bytes, used.launch_bound)};
  for (const Elf64_Shdr& section : sections) {
    const auto is_its = [&](std::string_view kernel) { return name_of(section).ends_with(kernel); };
    // The writable data and its table of addresses hold every constexpr in sight, used or not.
    const bool is_code = (section.sh_flags & (SHF_ALLOC | SHF_WRITE)) == SHF_ALLOC &&
                         section.sh_type != SHT_NOBITS && name_of(section) != ".nv.constant4";
    if (!is_code || std::ranges::any_of(other_kernels, is_its)) continue;
    parts.push_back(image.substr(section.sh_offset, section.sh_size));
  }
  std::ranges::sort(parts);
  return digest(std::vector<std::string_view>(parts.begin(), parts.end()));
}

}  // namespace hone
