#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/binary.hpp"
#include "hone/device.hpp"
#include "hone/op/op.hpp"

namespace hone {

/// The addresses and scalars of one call.
struct Invocation {
  std::span<const Argument> operands;
  void* workspace = nullptr;

  std::uintptr_t address(Ref ref) const {
    const std::uintptr_t base = ref.operand == Ref::kWorkspace
                                    ? reinterpret_cast<std::uintptr_t>(workspace)
                                    : operands[ref.operand].bits();
    return base == 0 ? 0 : base + ref.offset;
  }

  void* pointer(Ref ref) const { return reinterpret_cast<void*>(address(ref)); }
};

/// A plan bound to a device. Its device must outlive it.
class Executable {
 public:
  virtual ~Executable() = default;

  /// Enqueues the plan. Without a workspace it borrows one in stream order. Thread-safe.
  virtual void run(const Invocation& invocation, Stream stream) const = 0;

  /// Runs each invocation once, starting with a cold cache, and returns the mean time. Several go
  /// as one graph, so that the cost of launching short kernels is not what is measured.
  virtual double time_us(std::span<const Invocation> invocations) const = 0;
  /// Runs the steps one after another, starting with a cold cache, and times each.
  virtual std::vector<double> step_times_us(const Invocation& invocation) const = 0;

  /// Calls use(launch), where `launch` is the driver's plainest way to enqueue the same work. It
  /// does nothing unless the plan is a single launch on a GPU.
  virtual void with_bare_launch(
      const Invocation& /*invocation*/,
      const std::function<void(const std::function<void()>&)>& /*use*/) const {}
};

/// Puts the work on some memory in the order of the calls, on whichever streams it runs, and the
/// host does not wait. Thread-safe. The host device has no streams, so there this does nothing.
class StreamOrder {
 public:
  virtual ~StreamOrder() = default;

  /// Call it before and after enqueueing such work. A stream that is being captured cannot join,
  /// so then the host waits for the earlier work instead.
  virtual void join(Stream /*stream*/) {}
  /// Whether all the work so far has ended.
  virtual bool is_idle() { return true; }
  /// If so, a graph may replay such work at any time.
  virtual bool has_been_captured() { return false; }
};

/// One binary for each launch of a plan, in order.
using Binaries = std::vector<std::shared_ptr<const Binary>>;

class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;

  /// Aligned to Plan::kWorkspaceAlignment. The device must outlive it.
  virtual std::shared_ptr<void> allocate(i64 bytes) = 0;
  /// In order with work on the null stream.
  virtual void fill(void* memory, unsigned char value, i64 bytes) = 0;
  /// Waits for all of the device's work, and so reports its faults. The copies do that first too.
  virtual void synchronize() = 0;
  virtual void upload(void* destination, const void* source, i64 bytes) = 0;
  virtual void download(void* destination, const void* source, i64 bytes) = 0;
  virtual void copy(void* destination, const void* source, i64 bytes) = 0;

  /// These three are in the order of a stream, and do not wait. An upload has read its source by
  /// the time that it returns.
  virtual void upload_async(void* destination, const void* source, i64 bytes, Stream stream) = 0;
  virtual void copy_async(void* destination, const void* source, i64 bytes, Stream stream) = 0;
  virtual void clear_async(void* memory, i64 bytes, Stream stream) = 0;

  virtual bool is_capturing(Stream stream) = 0;
  /// False for a stream of a green context.
  virtual bool has_all_sms(Stream /*stream*/) { return true; }
  virtual std::unique_ptr<StreamOrder> make_stream_order() = 0;

  /// Zeroes memory that work on any stream may use before or after.
  void clear(void* memory, i64 bytes) {
    synchronize();
    fill(memory, 0, bytes);
    synchronize();
  }

  virtual std::unique_ptr<Executable> bind(const Plan& plan, const std::vector<Operand>& operands,
                                           const Binaries& binaries) = 0;
};

/// Never gives the host device in place of a GPU.
std::unique_ptr<Device> open_device(DeviceId id);

/// These create no context.
DeviceId resolve_device(DeviceId id);
DeviceInfo describe_device(DeviceId id);
/// What does a device's GEMM steps, such as "cuBLAS 13.1.0". Asking loads it. Nothing if it is
/// not installed.
std::optional<std::string> gemm_library_of(const DeviceInfo& device);

/// Throws, with the remedy, if there is no driver or no GPU.
int gpu_count();

}  // namespace hone
