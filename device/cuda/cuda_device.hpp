#pragma once

#include <map>
#include <mutex>

#include "device/cuda/bound_gemm.hpp"
#include "device/cuda/context.hpp"
#include "device/cuda/graph.hpp"
#include "device/cuda/kernel_copies.hpp"
#include "device/device.hpp"

namespace hone::cuda {

/// One GPU, in whichever context the calling thread has on it.
class CudaDevice final : public Device {
 public:
  explicit CudaDevice(int gpu);
  ~CudaDevice() override;
  CudaDevice(const CudaDevice&) = delete;
  CudaDevice& operator=(const CudaDevice&) = delete;

  const DeviceInfo& info() const override { return info_; }

  std::shared_ptr<void> allocate(i64 bytes) override;
  void fill(void* memory, unsigned char value, i64 bytes) override;
  void synchronize() override;
  void upload(void* destination, const void* source, i64 bytes) override;
  void download(void* destination, const void* source, i64 bytes) override;
  void copy(void* destination, const void* source, i64 bytes) override;
  void upload_async(void* destination, const void* source, i64 bytes, Stream stream) override;
  void copy_async(void* destination, const void* source, i64 bytes, Stream stream) override;
  void clear_async(void* memory, i64 bytes, Stream stream) override;
  bool is_capturing(Stream stream) override;
  bool has_all_sms(Stream stream) override;
  std::unique_ptr<StreamOrder> make_stream_order() override;
  std::unique_ptr<Executable> bind(const Plan& plan, const std::vector<Operand>& operands,
                                   const Binaries& binaries) override;

  // The rest is for its executables, and expects a ContextScope.

  const Home& home() const { return home_; }
  /// A kernel stays loaded for the device's life, since a caller's graph may still launch it.
  KernelCopies& load(const std::shared_ptr<const Binary>& binary);
  LruStore& graphs() { return graphs_; }
  /// Stream-ordered memory; give it back with cuMemFreeAsync.
  void* borrow(i64 bytes, CUstream stream);
  /// Enqueues enough writes on the null stream to evict everything else from L2.
  void flush_l2();

 private:
  void check_allocation(CUresult result, i64 bytes) const;

  DeviceInfo info_;
  Home home_;

  std::mutex mutex_;
  std::map<std::shared_ptr<const Binary>, KernelCopies> kernels_;
  LruStore graphs_{kMostGraphBytes};
  std::once_flag pool_created_;
  OwnedPool pool_;
  std::shared_ptr<void> flush_buffer_;
};

}  // namespace hone::cuda
