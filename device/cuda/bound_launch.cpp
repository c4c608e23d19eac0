#include "device/cuda/bound_launch.hpp"

#include <algorithm>
#include <array>

#include "core/fail.hpp"
#include "device/kernel_arguments.hpp"

namespace hone::cuda {
namespace {

CUtensorMapDataType element_type(DType type) {
  // Copies do not look at the values, so the size is all that matters.
  switch (size_of(type)) {
    case 1: return CU_TENSOR_MAP_DATA_TYPE_UINT8;
    case 2: return CU_TENSOR_MAP_DATA_TYPE_UINT16;
    case 4: return CU_TENSOR_MAP_DATA_TYPE_UINT32;
    default: return CU_TENSOR_MAP_DATA_TYPE_UINT64;
  }
}

CUtensorMapSwizzle swizzle_mode(int bytes) {
  switch (bytes) {
    case 32: return CU_TENSOR_MAP_SWIZZLE_32B;
    case 64: return CU_TENSOR_MAP_SWIZZLE_64B;
    case 128: return CU_TENSOR_MAP_SWIZZLE_128B;
    default: return CU_TENSOR_MAP_SWIZZLE_NONE;
  }
}

void encode_tensor_map(const TensorMap& map, void* base, void* encoded) {
  std::array<cuuint64_t, 5> extents{};
  std::array<cuuint64_t, 5> strides{};
  std::array<cuuint32_t, 5> box{};
  constexpr std::array<cuuint32_t, 5> kEveryElement = {1, 1, 1, 1, 1};
  std::copy(map.extents.begin(), map.extents.end(), extents.begin());
  std::copy(map.stride_bytes.begin(), map.stride_bytes.end(), strides.begin());
  std::copy(map.box.begin(), map.box.end(), box.begin());
  check(driver().encode_tensor_map(
            static_cast<CUtensorMap*>(encoded), element_type(map.type), map.extents.size(), base,
            extents.data(), strides.data(), box.data(), kEveryElement.data(),
            CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_mode(map.swizzle_bytes),
            CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "make a tensor map");
}

/// Asks for no more than `count`: tools such as compute-sanitizer report a query past the last
/// parameter as an error. So only the host device notices that arguments are missing.
std::vector<int> parameter_sizes(CUfunction function, std::size_t count) {
  std::vector<int> sizes;
  std::size_t offset = 0;
  std::size_t bytes = 0;
  while (sizes.size() < count &&
         driver().function_parameter(function, sizes.size(), &offset, &bytes) == CUDA_SUCCESS) {
    sizes.push_back(static_cast<int>(bytes));
  }
  return sizes;
}

}  // namespace

BoundLaunch::BoundLaunch(KernelCopies& copies, const Launch& launch,
                         const std::vector<Operand>& operands, const DeviceInfo& device)
    : copies_(&copies), launch_(launch), action_("launch " + launch.kernel.symbol()) {
  const LoadedKernel& kernel = copies.first();
  Resources used = copies.binary().resources;
  used.static_shared_bytes = kernel.static_shared_bytes();
  check_launch(launch, operands, device, used,
               parameter_sizes(kernel.function(), launch.parameter_count()));
  for (std::size_t i = 0; i < launch.fills.size(); ++i)
    check_fill(launch, i, kernel.variable(copies.binary().variables.at(i)).second);

  add_attributes(device);
  // Asking also refuses a cluster that does not fit, now and not at its launch.
  if (launch.persistent || launch.cluster.volume() > kLargestCluster) {
    const i64 resident = resident_blocks(device);
    if (launch.persistent) launch_.grid.x = std::min(launch.grid.x, resident);
  }
}

void BoundLaunch::add_attributes(const DeviceInfo& device) {
  if (const Dim3& cluster = launch_.cluster; cluster.volume() > 1) {
    CUlaunchAttribute& attribute = attributes_.emplace_back();
    attribute.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attribute.value.clusterDim = {static_cast<unsigned>(cluster.x),
                                  static_cast<unsigned>(cluster.y),
                                  static_cast<unsigned>(cluster.z)};
  }
  if (launch_.cooperative) {
    CUlaunchAttribute& attribute = attributes_.emplace_back();
    attribute.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
    attribute.value.cooperative = 1;
  }
  if (launch_.dependent && device.has_tma()) {
    CUlaunchAttribute& attribute = attributes_.emplace_back();
    attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attribute.value.programmaticStreamSerializationAllowed = 1;
  }
}

i64 BoundLaunch::resident_blocks(const DeviceInfo& device) const {
  CUfunction function = copies_->first().function();
  int count = 0;
  if (launch_.cluster.volume() > 1) {
    const CUlaunchConfig settings = config(nullptr);
    check(driver().max_active_clusters(&count, function, &settings), action_);
  } else {
    check(driver().max_active_blocks(&count, function, static_cast<int>(launch_.block.volume()),
                                     launch_.shared_bytes),
          action_);
    count *= device.sm_count;
  }
  if (count == 0) fail(ErrorKind::launch, "cannot {}: a block does not fit on an SM", action_);
  return count * launch_.cluster.x;
}

CUlaunchConfig BoundLaunch::config(CUstream stream) const {
  const auto narrow = [](auto value) { return static_cast<unsigned>(value); };
  const Dim3& grid = launch_.grid;
  const Dim3& block = launch_.block;
  return {narrow(grid.x),
          narrow(grid.y),
          narrow(grid.z),
          narrow(block.x),
          narrow(block.y),
          narrow(block.z),
          narrow(launch_.shared_bytes),
          stream,
          const_cast<CUlaunchAttribute*>(attributes_.data()),
          narrow(attributes_.size())};
}

void BoundLaunch::enqueue(const Invocation& invocation, CUstream stream) const {
  KernelArguments arguments(launch_, invocation, encode_tensor_map);
  const CUlaunchConfig settings = config(stream);
  const auto launch = [&](const LoadedKernel& kernel) {
    check(driver().launch(&settings, kernel.handle(), arguments.data(), nullptr), action_);
  };
  if (launch_.fills.empty()) return launch(copies_->first());
  copies_->with_own_copy(stream, [&](const LoadedKernel& kernel) {
    fill_variables(kernel, invocation, stream);
    launch(kernel);
  });
}

void BoundLaunch::fill_variables(const LoadedKernel& kernel, const Invocation& invocation,
                                 CUstream stream) const {
  for (std::size_t i = 0; i < launch_.fills.size(); ++i) {
    const auto [address, bytes] = kernel.variable(copies_->binary().variables[i]);
    const auto given = static_cast<std::size_t>(launch_.fills[i].bytes);
    if (given > 0)
      check(driver().copy_in_stream(address, invocation.address(launch_.fills[i].source), given,
                                    stream),
            action_);
    if (given < bytes)
      check(driver().memory_set(address + given, 0, bytes - given, stream), action_);
  }
}

std::function<void()> BoundLaunch::bare(const Invocation& invocation) const {
  if (launch_.cluster.volume() > 1 || launch_.cooperative || !launch_.fills.empty()) return nullptr;
  return [function = copies_->first().function(), launch = driver().launch_plainly,
          c = config(nullptr),
          arguments = std::make_shared<KernelArguments>(launch_, invocation, encode_tensor_map)] {
    check(launch(function, c.gridDimX, c.gridDimY, c.gridDimZ, c.blockDimX, c.blockDimY,
                 c.blockDimZ, c.sharedMemBytes, nullptr, arguments->data(), nullptr),
          "launch a kernel");
  };
}

}  // namespace hone::cuda
