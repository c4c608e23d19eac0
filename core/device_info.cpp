#include "hone/op/device_info.hpp"

#include <array>

#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "hone/device.hpp"

namespace hone {
namespace {

struct Architecture {
  int capability;
  int sm_count;
  int shared_kib_per_block;
};

constexpr std::array<Architecture, 10> kArchitectures = {{{80, 108, 163},
                                                          {86, 82, 99},
                                                          {87, 16, 163},
                                                          {89, 128, 99},
                                                          {90, 132, 227},
                                                          {100, 148, 227},
                                                          {103, 148, 227},
                                                          {110, 20, 227},
                                                          {120, 170, 99},
                                                          {121, 48, 99}}};

}  // namespace

std::string DeviceInfo::target() const {
  return is_host ? "host" : fmt::format("sm_{}{}", capability, has_wgmma() ? "a" : "");
}

std::string DeviceInfo::key() const {
  return is_host ? name : fmt::format("{} (sm_{}, {} SMs)", name, capability, sm_count);
}

DeviceInfo DeviceInfo::typical(std::string_view target) {
  if (target == "host") {
    // So few SMs that small tests already make persistent kernels loop.
    return {.name = "host",
            .is_host = true,
            .capability = 90,
            .sm_count = 3,
            .shared_bytes_per_block = 227 * 1024};
  }
  std::vector<std::string> targets;
  for (const Architecture& architecture : kArchitectures) {
    const std::string name = fmt::format("sm_{}", architecture.capability);
    DeviceInfo info{.name = name,
                    .capability = architecture.capability,
                    .sm_count = architecture.sm_count,
                    .shared_bytes_per_block = architecture.shared_kib_per_block * 1024};
    if (target == name || (info.has_tma() && target == name + "a")) return info;
    targets.push_back(info.target());
  }
  targets.emplace_back("host");
  reject("unknown architecture {}. {}", quote(target), suggest(target, targets));
}

std::optional<DeviceInfo> DeviceInfo::from_key(std::string_view key) {
  if (key == "host") return typical(key);
  const std::string_view name = key.substr(0, key.rfind(" (sm_"));
  int capability = 0;
  int sm_count = 0;
  if (std::sscanf(std::string(key.substr(name.size())).c_str(), " (sm_%4d, %6d", &capability,
                  &sm_count) != 2)
    return std::nullopt;
  for (const Architecture& known : kArchitectures) {
    if (known.capability == capability && sm_count > 0)
      return DeviceInfo{std::string(name), false, capability, sm_count,
                        known.shared_kib_per_block * 1024};
  }
  return std::nullopt;
}

DeviceId DeviceId::parse(std::string_view text) {
  if (equal_ignoring_case(text, "host")) return host();
  if (equal_ignoring_case(text, "cuda")) return cuda();
  if (equal_ignoring_case(text.substr(0, 5), "cuda:")) {
    const Value value = parse_value(text.substr(5));
    const auto* index = std::get_if<i64>(&value);
    if (index != nullptr && *index >= 0 && *index < 1 << 16) return cuda(static_cast<int>(*index));
  }
  reject("unknown device {}. Choose from: cuda, cuda:N, host", quote(text));
}

std::string to_string(DeviceId device) {
  if (device.kind == DeviceId::Kind::host) return "host";
  return device.index == DeviceId::kCurrent ? "cuda" : fmt::format("cuda:{}", device.index);
}

}  // namespace hone
