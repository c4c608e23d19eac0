#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "device/device.hpp"
#include "device/host/loaded_kernel.hpp"

namespace hone::host {

/// The CPU, running kernels with CUDA's semantics and checking them as it goes. It is not fast.
class HostDevice final : public Device {
 public:
  /// The schedules of its launches follow from $HONE_HOST_SEED, or else from 0.
  HostDevice();

  const DeviceInfo& info() const override { return info_; }
  std::shared_ptr<void> allocate(i64 bytes) override;
  void fill(void* memory, unsigned char value, i64 bytes) override;
  void synchronize() override {}
  void upload(void* destination, const void* source, i64 bytes) override;
  void download(void* destination, const void* source, i64 bytes) override;
  void copy(void* destination, const void* source, i64 bytes) override;
  void upload_async(void* destination, const void* source, i64 bytes, Stream stream) override;
  void copy_async(void* destination, const void* source, i64 bytes, Stream stream) override;
  void clear_async(void* memory, i64 bytes, Stream stream) override;
  bool is_capturing(Stream /*stream*/) override { return false; }
  std::unique_ptr<StreamOrder> make_stream_order() override;
  std::unique_ptr<Executable> bind(const Plan& plan, const std::vector<Operand>& operands,
                                   const Binaries& binaries) override;

  // The rest is for its executables.

  const LoadedKernel& load(const std::shared_ptr<const Binary>& binary);
  std::uint64_t next_seed() { return seed_++; }

 private:
  DeviceInfo info_ = DeviceInfo::typical("host");
  std::atomic<std::uint64_t> seed_;
  std::atomic<i64> allocated_bytes_ = 0;
  std::mutex mutex_;
  std::map<std::shared_ptr<const Binary>, LoadedKernel> kernels_;
};

}  // namespace hone::host
