#include "device/cuda/cuda_device.hpp"

#include <limits>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "device/cuda/cuda_executable.hpp"
#include "device/cuda/event_order.hpp"
#include "device/cuda/gpus.hpp"

namespace hone::cuda {
namespace {

constexpr int kOldestCapability = 80;

DeviceInfo describe_supported_gpu(int gpu) {
  DeviceInfo info = describe_gpu(gpu);
  if (info.capability < kOldestCapability) {
    fail(ErrorKind::unavailable, "{} is {}, and hone needs sm_{} (Ampere) or later", info.name,
         info.target(), kOldestCapability);
  }
  return info;
}

}  // namespace

CudaDevice::CudaDevice(int gpu) : info_(describe_supported_gpu(gpu)), home_(gpu) {}

CudaDevice::~CudaDevice() {
  const RelaxedCapture relaxed;
  flush_buffer_.reset();
  pool_.reset();
  kernels_.clear();
}

void CudaDevice::check_allocation(CUresult result, i64 bytes) const {
  if (result != CUDA_ERROR_OUT_OF_MEMORY) return check(result, "allocate memory");
  std::size_t free = 0;
  std::size_t total = 0;
  driver().memory_info(&free, &total);
  fail(ErrorKind::out_of_memory,
       "{} has too little memory: {} more is needed and {} of {} is free. Free some, or use a "
       "smaller shape",
       info_.name, format_bytes(bytes), format_bytes(static_cast<i64>(free)),
       format_bytes(static_cast<i64>(total)));
}

std::shared_ptr<void> CudaDevice::allocate(i64 bytes) {
  const ContextScope scope(home_);
  CUdeviceptr memory = 0;
  check_allocation(driver().memory_allocate(&memory, std::max<i64>(bytes, 1)), bytes);
  return {reinterpret_cast<void*>(memory), [home = home_](void* pointer) {
            const ContextScope freeing(home);
            // A garbage collector may get here in the middle of someone's capture.
            const RelaxedCapture relaxed;
            driver().memory_free(device_pointer(pointer));
          }};
}

void CudaDevice::fill(void* memory, unsigned char value, i64 bytes) {
  const ContextScope scope(home_);
  check(driver().memory_set(device_pointer(memory), value, bytes, nullptr), "fill memory");
}

void CudaDevice::synchronize() {
  const ContextScope scope(home_);
  check(driver().context_synchronize(), "wait for the GPU");
}

void CudaDevice::upload(void* destination, const void* source, i64 bytes) {
  const ContextScope scope(home_);
  synchronize();
  check(driver().copy_to_device(device_pointer(destination), source, bytes), "copy to the GPU");
  // The copy may return while its last bytes are still on their way.
  synchronize();
}

void CudaDevice::copy(void* destination, const void* source, i64 bytes) {
  const ContextScope scope(home_);
  synchronize();
  check(driver().copy_on_device(device_pointer(destination), device_pointer(source), bytes),
        "copy on the GPU");
  synchronize();
}

void CudaDevice::download(void* destination, const void* source, i64 bytes) {
  const ContextScope scope(home_);
  synchronize();
  check(driver().copy_to_host(destination, device_pointer(source), bytes), "copy from the GPU");
}

// The driver stages pageable memory, and waits for the stream only if there is a lot of it.
void CudaDevice::upload_async(void* destination, const void* source, i64 bytes, Stream stream) {
  const ContextScope scope(home_);
  check(driver().upload_in_stream(device_pointer(destination), source, bytes,
                                  static_cast<CUstream>(stream)),
        "copy to the GPU");
}

void CudaDevice::copy_async(void* destination, const void* source, i64 bytes, Stream stream) {
  const ContextScope scope(home_);
  check(driver().copy_in_stream(device_pointer(destination), device_pointer(source), bytes,
                                static_cast<CUstream>(stream)),
        "copy on the GPU");
}

void CudaDevice::clear_async(void* memory, i64 bytes, Stream stream) {
  const ContextScope scope(home_);
  check(driver().memory_set(device_pointer(memory), 0, bytes, static_cast<CUstream>(stream)),
        "fill memory");
}

bool CudaDevice::has_all_sms(Stream stream) {
  const ContextScope scope(home_);
  CUgreenCtx green = nullptr;
  check(driver().stream_green_context(static_cast<CUstream>(stream), &green),
        "find a stream's context");
  return green == nullptr;
}

bool CudaDevice::is_capturing(Stream stream) {
  const ContextScope scope(home_);
  return cuda::is_capturing(static_cast<CUstream>(stream));
}

std::unique_ptr<StreamOrder> CudaDevice::make_stream_order() {
  return std::make_unique<EventOrder>(home_);
}

std::unique_ptr<Executable> CudaDevice::bind(const Plan& plan, const std::vector<Operand>& operands,
                                             const Binaries& binaries) {
  const ContextScope scope(home_);
  const RelaxedCapture relaxed;
  return std::make_unique<CudaExecutable>(*this, plan, operands, binaries);
}

KernelCopies& CudaDevice::load(const std::shared_ptr<const Binary>& binary) {
  const std::lock_guard lock(mutex_);
  return kernels_.try_emplace(binary, binary, home_.gpu, info_).first->second;
}

void* CudaDevice::borrow(i64 bytes, CUstream stream) {
  std::call_once(pool_created_, [this] {
    const RelaxedCapture relaxed;
    CUmemPoolProps properties{};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, home_.gpu};
    CUmemoryPool pool = nullptr;
    check(driver().pool_create(&pool, &properties), "create a memory pool");
    pool_.reset(pool);
    // By default a pool gives its memory back at every synchronisation, which is slow to undo.
    cuuint64_t keep = std::numeric_limits<cuuint64_t>::max();
    check(driver().pool_set_attribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep),
          "create a memory pool");
  });
  CUdeviceptr memory = 0;
  check_allocation(driver().pool_allocate(&memory, bytes, pool_.get(), stream), bytes);
  return reinterpret_cast<void*>(memory);
}

void CudaDevice::flush_l2() {
  // This also keeps the GPU busy while the timed work is enqueued, so no launch gap is measured.
  const i64 bytes = std::max<i64>(4 * info_.l2_bytes, 256 << 20);
  const std::lock_guard lock(mutex_);
  if (!flush_buffer_) flush_buffer_ = allocate(bytes);
  fill(flush_buffer_.get(), 0, bytes);
}

}  // namespace hone::cuda
