#pragma once

#include <atomic>
#include <list>
#include <set>

#include "cache/cache.hpp"
#include "hone/error.hpp"
#include "hone/op/op.hpp"

namespace hone {

struct LayerOptions {
  std::filesystem::path cache = {};               ///< As for Cache.
  std::vector<std::filesystem::path> sites = {};  ///< If empty: those in $HONE_SITE_CACHE.
  bool frozen = false;                            ///< Nothing is compiled or written.
  bool records_misses = false;
  /// How long to wait for a locked cache before going on without it.
  std::chrono::milliseconds patience{500};
};

bool is_frozen_by_environment();

ResultKey result_key(const Problem& problem, const DeviceInfo& device);

/// The user's cache, over read-only site caches, over the results that an op ships with. If a cache
/// is locked, read-only, full or damaged, the program is told once and goes on without it.
class Layers {
 public:
  struct Found {
    Result result;
    std::string source;  ///< The cache's path, or "shipped".
    double distance = 0;
  };

  struct FoundRange {
    Range range;
    std::string source;
  };

  explicit Layers(const LayerOptions& options);

  const std::filesystem::path& own_path() const { return caches_.front().cache.path(); }
  bool is_frozen() const { return is_frozen_; }

  /// The first layer's result for just this problem that `accept` takes.
  std::optional<Found> exact(const Problem& problem, const DeviceInfo& device,
                             const std::function<bool(const Found&)>& accept);
  /// Nearest first, with this problem's own and those from before its manifest was edited. If the
  /// op is proven, each of its ranges counts as the result at its nearest sample.
  std::vector<Found> near(const Problem& problem, const DeviceInfo& device);
  std::vector<Found> on_other_devices(const Problem& problem, const DeviceInfo& device);
  std::vector<FoundRange> ranges(const Op& op, const DeviceInfo& device);

  std::set<std::string> devices_with_results(const Op& op);

  std::optional<Binary> binary(const std::string& key, const std::optional<std::string>& compiler);
  void store_binary(const StoredBinary& stored);

 private:
  struct Layer {
    Layer(const std::filesystem::path& path, std::chrono::milliseconds patience,
          Cache::Access access)
        : cache(path, patience, access) {}

    /// Returns use(cache), or an empty value if the cache fails.
    template <class Use>
    auto attempt(Use use);

    Cache cache;
    /// After a time-out it is left alone for a while, or every look-up would wait again.
    std::atomic<std::chrono::steady_clock::time_point> resting_until = {};
  };

  struct Shipped {
    std::vector<Result> results;
    std::vector<Range> ranges;
  };

  const Shipped& shipped(const Op& op);

  bool is_frozen_;
  std::list<Layer> caches_;
  std::mutex mutex_;
  std::map<const Op*, Shipped> shipped_;
};

}  // namespace hone
