#include "device/launch_rules.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/overloaded.hpp"

namespace hone {
namespace {

bool within(const Dim3& size, const Dim3& limit) {
  return std::min({size.x, size.y, size.z}) >= 1 && size.x <= limit.x && size.y <= limit.y &&
         size.z <= limit.z;
}

std::string show(const Dim3& size) { return fmt::format("{}x{}x{}", size.x, size.y, size.z); }

bool is_legal(const TensorMap& map) {
  const std::size_t rank = map.extents.size();
  if (rank < 1 || rank > 5 || map.box.size() != rank || map.stride_bytes.size() != rank - 1) {
    return false;
  }
  const int row_bytes = map.box.front() * size_of(map.type);
  const int span = map.swizzle_bytes;
  const auto legal_extent = [](i64 extent) { return extent >= 1 && extent <= i64{1} << 32; };
  const auto legal_stride = [](i64 stride) { return stride % 16 == 0 && stride < i64{1} << 40; };
  return map.base.offset % 16 == 0 && row_bytes % 16 == 0 &&
         (span == 0 || ((span == 32 || span == 64 || span == 128) && row_bytes <= span)) &&
         std::all_of(map.extents.begin(), map.extents.end(), legal_extent) &&
         std::all_of(map.stride_bytes.begin(), map.stride_bytes.end(), legal_stride) &&
         std::all_of(map.box.begin(), map.box.end(),
                     [](int side) { return side >= 1 && side <= 256; });
}

int bytes_of(const KernelArgument& argument, const std::vector<Operand>& operands) {
  return std::visit(Overloaded{[](const Ref&) { return static_cast<int>(sizeof(void*)); },
                               [](const Literal& literal) { return size_of(literal.type); },
                               [&](const ScalarOperand& scalar) {
                                 return size_of(operands.at(scalar.operand).type);
                               },
                               [](const TensorMap&) { return kTensorMapBytes; }},
                    argument);
}

/// Each quarter of an SM has 16384 registers, and gives them to whole warps in steps of 256.
i64 most_threads_with(int registers) { return 16384 / round_up(32 * registers, 256) * 4 * 32; }

std::optional<std::string> size_problem(const Launch& launch, const DeviceInfo& device,
                                        const Resources& used) {
  const int static_shared_bytes = used.static_shared_bytes;
  if (!within(launch.block, {1024, 1024, 64}) || launch.block.volume() > 1024) {
    return fmt::format("a block of {} is not 1 to 1024 threads", show(launch.block));
  }
  if (used.launch_bound > 0 && launch.block.volume() > used.launch_bound) {
    return fmt::format("a block has {} threads, and its __launch_bounds__ allow {}",
                       launch.block.volume(), used.launch_bound);
  }
  if (used.registers > 0 && launch.block.volume() > most_threads_with(used.registers)) {
    return fmt::format(
        "a block has {0} threads, and at {1} registers each an SM has room for {2}. "
        "Use a smaller block, or __launch_bounds__({0})",
        launch.block.volume(), used.registers, most_threads_with(used.registers));
  }
  if (!within(launch.grid, {(i64{1} << 31) - 1, 65535, 65535})) {
    return fmt::format("a grid of {} is empty, or over 2^31 - 1 by 65535 by 65535",
                       show(launch.grid));
  }
  if (static_shared_bytes > 48 << 10) return "over 48 KiB of shared memory must be dynamic";
  if (launch.shared_bytes + static_shared_bytes > device.shared_bytes_per_block) {
    return fmt::format("it needs {} bytes of shared memory, and a block can have {}",
                       launch.shared_bytes + static_shared_bytes, device.shared_bytes_per_block);
  }
  const Dim3& cluster = launch.cluster;
  if (cluster.volume() == 1) return std::nullopt;
  if (!device.has_clusters()) return "this device has no clusters";
  if (!within(cluster, launch.grid) || launch.grid.x % cluster.x != 0 ||
      launch.grid.y % cluster.y != 0 || launch.grid.z % cluster.z != 0) {
    return fmt::format("clusters of {} do not divide a grid of {}", show(cluster),
                       show(launch.grid));
  }
  return std::nullopt;
}

std::optional<std::string> argument_problem(const Launch& launch,
                                            const std::vector<Operand>& operands,
                                            const DeviceInfo& device,
                                            std::span<const int> parameter_bytes) {
  const std::size_t count = launch.arguments.size();
  if (count > kMaxKernelArguments)
    return fmt::format("it has over {} arguments", kMaxKernelArguments);
  if (launch.parameter_count() != parameter_bytes.size()) {
    return fmt::format("it takes {} arguments and is given {}", parameter_bytes.size(),
                       launch.parameter_count());
  }
  for (std::size_t i = 0, at = 0; i < parameter_bytes.size(); ++i, ++at) {
    const auto members = std::ranges::find(launch.structs, at, &StructArgument::first);
    const bool is_struct = members != launch.structs.end();
    const int last_offset = is_struct ? members->offsets.back() : 0;
    const int room = is_struct ? static_cast<int>(members->offsets.size()) * kTensorMapBytes : 0;
    if (is_struct) at += members->offsets.size() - 1;
    // A struct may end in padding.
    const int given = last_offset + bytes_of(launch.arguments.at(at), operands);
    if (is_struct
            ? given > parameter_bytes[i] || std::max(parameter_bytes[i], last_offset + 8) > room
            : given != parameter_bytes[i]) {
      return fmt::format("argument {} has {} bytes, and its parameter has {}", i + 1, given,
                         parameter_bytes[i]);
    }
    const auto* map = std::get_if<TensorMap>(&launch.arguments[at]);
    if (map != nullptr && !(device.has_tma() && is_legal(*map))) {
      return fmt::format("argument {} is a tensor map that this device cannot use", i + 1);
    }
  }
  return std::nullopt;
}

void refuse_if(const std::optional<std::string>& problem, const Launch& launch) {
  if (problem) fail(ErrorKind::launch, "cannot launch {}: {}", launch.kernel.symbol(), *problem);
}

}  // namespace

void check_launch_size(const Launch& launch, const DeviceInfo& device, const Resources& used) {
  refuse_if(size_problem(launch, device, used), launch);
}

void check_launch(const Launch& launch, const std::vector<Operand>& operands,
                  const DeviceInfo& device, const Resources& used,
                  std::span<const int> parameter_bytes) {
  check_launch_size(launch, device, used);
  refuse_if(argument_problem(launch, operands, device, parameter_bytes), launch);
}

void check_fill(const Launch& launch, std::size_t index, std::size_t variable_bytes) {
  if (launch.fills[index].bytes <= static_cast<i64>(variable_bytes)) return;
  refuse_if(fmt::format("{} is given {} bytes, and the source declares it with {}",
                        launch.kernel.variables[index], launch.fills[index].bytes, variable_bytes),
            launch);
}

}  // namespace hone
