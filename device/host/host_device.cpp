#include "device/host/host_device.hpp"

#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "device/host/host_executable.hpp"
#include "system/files.hpp"

namespace hone::host {
namespace {

std::uint64_t first_seed() {
  const std::string setting = environment("HONE_HOST_SEED").value_or("0");
  const Value value = parse_value(setting);
  const auto* seed = std::get_if<i64>(&value);
  if (seed == nullptr) reject("HONE_HOST_SEED must be an integer, but is {}", quote(setting));
  return static_cast<std::uint64_t>(*seed) << 32;
}

}  // namespace

HostDevice::HostDevice() : seed_(first_seed()) {
  info_.memory_bytes = i64{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
}

std::shared_ptr<void> HostDevice::allocate(i64 bytes) {
  // Linux grants more than it has, and kills the process that then uses it.
  const i64 left = info_.memory_bytes - allocated_bytes_;
  const i64 padded = round_up(std::max<i64>(bytes, 1), Plan::kWorkspaceAlignment);
  void* memory = bytes > left ? nullptr : std::aligned_alloc(Plan::kWorkspaceAlignment, padded);
  if (memory == nullptr) {
    fail(ErrorKind::out_of_memory,
         "the host device has too little memory: {} more is needed and at most {} is left. Use a "
         "smaller shape",
         format_bytes(bytes), format_bytes(left));
  }
  allocated_bytes_ += bytes;
  return {memory, [this, bytes](void* pointer) {
            std::free(pointer);
            allocated_bytes_ -= bytes;
          }};
}

void HostDevice::fill(void* memory, unsigned char value, i64 bytes) {
  std::memset(memory, value, bytes);
}

void HostDevice::upload(void* destination, const void* source, i64 bytes) {
  std::memcpy(destination, source, bytes);
}

void HostDevice::copy(void* destination, const void* source, i64 bytes) {
  std::memcpy(destination, source, bytes);
}

void HostDevice::download(void* destination, const void* source, i64 bytes) {
  std::memcpy(destination, source, bytes);
}

void HostDevice::upload_async(void* destination, const void* source, i64 bytes, Stream /*stream*/) {
  upload(destination, source, bytes);
}

void HostDevice::copy_async(void* destination, const void* source, i64 bytes, Stream /*stream*/) {
  copy(destination, source, bytes);
}

void HostDevice::clear_async(void* memory, i64 bytes, Stream /*stream*/) { fill(memory, 0, bytes); }

std::unique_ptr<StreamOrder> HostDevice::make_stream_order() {
  return std::make_unique<StreamOrder>();
}

std::unique_ptr<Executable> HostDevice::bind(const Plan& plan, const std::vector<Operand>& operands,
                                             const Binaries& binaries) {
  return std::make_unique<HostExecutable>(*this, plan, operands, binaries);
}

const LoadedKernel& HostDevice::load(const std::shared_ptr<const Binary>& binary) {
  const std::lock_guard lock(mutex_);
  return kernels_.try_emplace(binary, *binary).first->second;
}

}  // namespace hone::host
