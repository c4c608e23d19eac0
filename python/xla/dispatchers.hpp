// The dispatchers of calls from XLA, which runs them on its own threads and without Python.
#pragma once

#include <hone/dispatcher.hpp>
#include <map>
#include <mutex>
#include <string>
#include <tuple>

namespace hone::python {

class Dispatchers {
 public:
  /// For one device and one cache.
  class Entry {
   public:
    explicit Entry(const DispatcherOptions& options) : dispatcher_(options) {}

    const Dispatcher& dispatcher() const { return dispatcher_; }

    /// A dispatcher remembers only the configs that it chose itself.
    Prepared pinned(const Op& op, const Config& fields, const Config& config) {
      const std::lock_guard lock(mutex_);
      const std::tuple key(&op, fields, config);
      if (const auto known = pinned_.find(key); known != pinned_.end()) return known->second;
      const Prepared prepared = dispatcher_.prepare(op, shape_of(fields), config);
      if (pinned_bytes_ + prepared.footprint_bytes() > Prepared::kMostRememberedBytes) {
        pinned_.clear();
        pinned_bytes_ = 0;
      }
      pinned_bytes_ += prepared.footprint_bytes();
      return pinned_.emplace(key, prepared).first->second;
    }

   private:
    Dispatcher dispatcher_;
    std::mutex mutex_;
    std::map<std::tuple<const Op*, Config, Config>, Prepared> pinned_;
    std::size_t pinned_bytes_ = 0;
  };

  /// Never destroyed, since XLA's threads may run until the process ends.
  static Dispatchers& get() {
    static auto* const kAll = new Dispatchers;
    return *kAll;
  }

  Entry& find(DeviceId device, std::string_view cache) {
    const std::lock_guard lock(mutex_);
    return entries_
        .try_emplace({device.kind, device.index, std::string(cache)},
                     DispatcherOptions{device, cache})
        .first->second;
  }

  void refresh() {
    const std::lock_guard lock(mutex_);
    for (const auto& each : entries_) each.second.dispatcher().refresh();
  }

 private:
  std::mutex mutex_;
  std::map<std::tuple<DeviceId::Kind, int, std::string>, Entry> entries_;
};

}  // namespace hone::python
