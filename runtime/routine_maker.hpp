#pragma once

#include "runtime/routine.hpp"
#include "runtime/selection.hpp"

namespace hone {

/// A device with its caches and its kernels: all that it takes to turn a config into a routine. A
/// routine that may have to make another, for a call's scalars, keeps it alive.
class RoutineMaker : public std::enable_shared_from_this<RoutineMaker> {
 public:
  RoutineMaker(DeviceId id, const LayerOptions& options)
      : id_(id), device_(open_device(id)), layers_(options), kernels_(device_->info(), &layers_) {}

  /// `covered` has the values of scalars that the config may be used with, if that is limited.
  /// Falling back on one of `wrong` is an error, now or for a call's scalars.
  std::shared_ptr<Routine> make(const Problem& problem, const Choice& choice,
                                const WrongDefaults& wrong = {},
                                const std::optional<Coverage::Intervals>& covered = {});

  DeviceId id() const { return id_; }
  Device& device() { return *device_; }
  Layers& layers() { return layers_; }
  KernelStore& kernels() { return kernels_; }

 private:
  std::shared_ptr<Routine> bind(const Problem& problem, const Choice& choice,
                                const WrongDefaults& wrong);
  Config config_for(const Problem& problem, const Choice& choice, const Config& scalars,
                    bool is_covered) const;

  DeviceId id_;
  std::shared_ptr<Device> device_;
  Layers layers_;
  KernelStore kernels_;
};

}  // namespace hone
