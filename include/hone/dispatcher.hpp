#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "hone/argument.hpp"
#include "hone/config.hpp"
#include "hone/device.hpp"
#include "hone/export.hpp"
#include "hone/shape.hpp"

namespace hone {

class Op;
class Routine;
class Runtime;
struct Operand;

struct RunOptions {
  Stream stream = nullptr;
  /// Scratch memory aligned to 256 bytes, not used by other work until the call has finished on
  /// the device. If it is null, hone takes it from a stream-ordered pool.
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
};

/// An op with its config chosen, compiled and loaded for one problem. Cheap to copy, and safe to
/// run from many threads at once.
class HONE_API Prepared {
 public:
  /// A dispatcher forgets its problems before their footprints add up to more than this.
  static constexpr std::size_t kMostRememberedBytes = 512 << 20;

  const Choice& choice() const;
  std::size_t workspace_bytes() const;
  /// About how much of the host's memory its bound plan takes.
  std::size_t footprint_bytes() const;
  /// With their extents for this problem. <hone/op/op.hpp> declares the type.
  const std::vector<Operand>& operands() const;
  std::size_t operand_bytes(std::size_t index) const;

  /// Enqueues the work and returns. `hone ops OP` lists the operands in order.
  void run(std::span<const Argument> operands, const RunOptions& options = {}) const;
  /// The same in any order. An array that is left out is null, and a scalar has the op's value.
  void run_by_name(std::span<const NamedArgument> named, const RunOptions& options = {}) const;

 private:
  friend class Dispatcher;
  explicit Prepared(std::shared_ptr<const Routine> routine) : routine_(std::move(routine)) {}

  std::shared_ptr<const Routine> routine_;
};

struct DispatcherOptions {
  DeviceId device = DeviceId::cuda();
  /// If empty: $HONE_CACHE, else hone/cache.db in the XDG cache folder.
  std::filesystem::path cache = {};
  /// Read-only caches that are looked in after that one. If empty: those in $HONE_SITE_CACHE.
  std::vector<std::filesystem::path> site_caches = {};
  /// Never compiles and never writes. HONE_FROZEN=1 sets it too.
  bool frozen = false;
};

/// Picks the best known config for each problem and runs it. A call never tunes and never waits
/// for the device. A call runs in the calling thread's CUDA context if that is on the dispatcher's
/// GPU, and otherwise in the one that was current when it was made, or the primary context. Keep it
/// while graphs that captured its calls are in use. Thread-safe.
class HONE_API Dispatcher {
 public:
  explicit Dispatcher(const DispatcherOptions& options = {});

  /// With the index filled in.
  DeviceId device() const;

  /// The first call for a problem reads the cache and may compile. Later ones are a look-up.
  Prepared prepare(const Op& op, Shape shape) const;
  /// With the op that find_op() gives for a name.
  Prepared prepare(std::string_view op, Shape shape) const;
  /// Pins a config instead. Parameters that it leaves out take their defaults.
  Prepared prepare(const Op& op, Shape shape, const Config& config) const;
  Prepared prepare(std::string_view op, Shape shape, const Config& config) const;

  /// Forgets the choices made so far, so that results tuned since then take effect.
  void refresh() const;

  /// Waits for all of the device's work, and throws if any of it failed.
  void synchronize() const;

 private:
  friend Runtime& runtime_of(const Dispatcher& dispatcher);
  friend class Buffer;
  std::shared_ptr<Runtime> runtime_;
};

}  // namespace hone
