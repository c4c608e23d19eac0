#include <functional>
#include <nlohmann/json.hpp>

#include "cache/cache.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "compiler/host_compiler.hpp"
#include "compiler/nvrtc_api.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "device/cuda/cublas_api.hpp"
#include "device/device.hpp"
#include "system/cuda_search.hpp"

namespace hone::cli {
namespace {

struct Component {
  std::string name;
  bool found;
  std::string detail;  ///< Its version and place, or how to get it.
};

Component probe(std::string name, const std::function<std::string()>& describe) {
  try {
    return {name, true, describe()};
  } catch (const Error& error) {
    return {std::move(name), false, error.what()};
  }
}

/// The first GPU's, or the oldest that hone supports if there is none.
int compiled_capability() try {
  return describe_device(DeviceId::cuda()).capability;
} catch (const Error&) {
  return 80;
}

std::vector<Component> probe_components() {
  return {
      probe("driver",
            [] {
              gpu_count();
              const int version = driver_version().value_or(0);
              return fmt::format("CUDA {}.{}", version / 1000, version % 1000 / 10);
            }),
      probe("NVRTC",
            [] {
              const NvrtcApi& nvrtc = NvrtcApi::get(compiled_capability());
              return fmt::format("NVRTC {}.{} at {}", nvrtc.major, nvrtc.minor,
                                 nvrtc.path.string());
            }),
      probe("cuBLAS",
            [] {
              return fmt::format("{} at {}", cuda::lt::api().version,
                                 cuda::lt::api().path.string());
            }),
      probe("CUDA headers",
            [] {
              if (const auto folders = cuda_include_folders(); !folders.empty())
                return folders.front().string();
              fail(ErrorKind::unavailable, "only kernels that include cuda_fp16.h need them. {}",
                   cuda_library_remedy("cuda-runtime"));
            }),
      probe("host compiler",
            [] {
              if (const auto version = HostCompiler().version()) return *version;
              fail(ErrorKind::unavailable, "the host device needs one. Install clang or g++");
            }),
      {"SQLite", true, sqlite_version()},
  };
}

}  // namespace

int show_devices(const Options& options) {
  const std::vector<Component> components = probe_components();
  const std::string cache = Cache("").path();
  Json json = {{"version", HONE_VERSION}, {"cache", cache}};

  Table devices({"device", "name", "target", "SMs", "memory"});
  const int gpus = components.front().found ? gpu_count() : 0;
  for (int index = 0; index <= gpus; ++index) {
    const DeviceId id = index < gpus ? DeviceId::cuda(index) : DeviceId::host();
    const DeviceInfo info = describe_device(id);
    json["devices"].push_back({{"id", to_string(id)},
                               {"name", info.name},
                               {"target", info.target()},
                               {"sm_count", info.sm_count},
                               {"memory_bytes", info.memory_bytes}});
    if (info.is_host) {
      devices.add({to_string(id), "the CPU, for checking kernels", info.target(), "-", "-"});
    } else {
      devices.add({to_string(id), info.name, info.target(), std::to_string(info.sm_count),
                   format_bytes(info.memory_bytes)});
    }
  }
  Table parts({"component", "status", "detail"});
  for (const auto& [name, found, detail] : components) {
    json["components"].push_back({{"name", name}, {"found", found}, {"detail", detail}});
    parts.add({name, found ? "found" : "missing", detail});
  }
  if (options.json) {
    print_json(json);
    return kDone;
  }
  devices.print();
  fmt::print("\n");
  parts.print();
  fmt::print("\nhone {}. The cache is {}\n", HONE_VERSION, cache);
  return kDone;
}

}  // namespace hone::cli
