#include "runtime/layers.hpp"

#include <algorithm>

#include "cache/exchange.hpp"
#include "runtime/log.hpp"
#include "runtime/miss_log.hpp"
#include "runtime/range_lookup.hpp"
#include "system/deadline.hpp"

namespace hone {
namespace {

constexpr const char* kShipped = "shipped";
// If so many neighbours' configs are all invalid, further ones are no better than the default.
constexpr std::size_t kNeighbours = 16;

std::optional<double> distance_to(const Problem& problem, const std::string& shape) {
  try {
    return problem.distance(Problem::parse(problem.op(), shape));
  } catch (const Error&) {
    return std::nullopt;  // Another release stored it, with fields that this one does not have.
  }
}

std::optional<Result> nearest_winner(const Range& range, const Problem& problem,
                                     const DeviceInfo& device) try {
  const std::optional<ShapeRange> shapes = shapes_of(range, problem.op());
  if (!shapes) return std::nullopt;
  const RangeSample& sample = sample_for(range, shapes->sizes_of(problem));
  const Problem sampled = shapes->at(sample.sizes);
  const std::size_t winner = ranking_at(sample).front();
  Result result = range.result_of(winner);
  result.key.shape = sampled.to_string();
  // The default that won is that of the sample, and the stored one is for another size.
  if (winner == 0) result.config = problem.op().default_config(sampled, device);
  return result;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

bool is_frozen_by_environment() { return is_switched_on("HONE_FROZEN"); }

ResultKey result_key(const Problem& problem, const DeviceInfo& device) {
  return {problem.op().key(), device.key(), problem.to_string()};
}

template <class Use>
auto Layers::Layer::attempt(Use use) {
  using Answer = decltype(use(cache));
  const Clock::time_point start = Clock::now();
  if (start < resting_until.load()) return Answer();
  try {
    return use(cache);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::cache) throw;
    if (elapsed_since(start) > Seconds(0.25))
      resting_until = Clock::now() + std::chrono::seconds(2);
    warn_of_cache(cache.path(), error);
    return Answer();
  }
}

Layers::Layers(const LayerOptions& options) : is_frozen_(options.frozen) {
  caches_.emplace_back(options.cache, options.patience,
                       is_frozen_ ? Cache::Access::read_only : Cache::Access::read_write);
  for (const auto& site :
       options.sites.empty() ? environment_paths("HONE_SITE_CACHE") : options.sites) {
    if (!is_there(site)) {
      std::fprintf(stderr,
                   "hone: warning: the site cache %s does not exist. Going on without it.\n",
                   site.c_str());
    }
    caches_.emplace_back(site, options.patience, Cache::Access::read_only);
  }
}

const Layers::Shipped& Layers::shipped(const Op& op) {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = shipped_.try_emplace(&op);
  if (is_new && !op.shipped_results().empty())
    entry->second.results = parse_results(
        op.shipped_results(), "the results shipped with " + op.name(), &entry->second.ranges);
  return entry->second;
}

std::optional<Layers::Found> Layers::exact(const Problem& problem, const DeviceInfo& device,
                                           const std::function<bool(const Found&)>& accept) {
  const ResultKey key = result_key(problem, device);
  for (Layer& layer : caches_) {
    const std::optional<Result> stored =
        layer.attempt([&](Cache& cache) { return cache.result(key); });
    if (!stored) continue;
    if (Found found{*stored, layer.cache.path()}; accept(found)) return found;
  }
  for (const Result& result : shipped(problem.op()).results) {
    if (result.key != key) continue;
    if (Found found{result, kShipped}; accept(found)) return found;
  }
  return std::nullopt;
}

std::vector<Layers::Found> Layers::near(const Problem& problem, const DeviceInfo& device) {
  const ResultKey key = result_key(problem, device);
  const auto distance = [&](const std::string& shape) { return distance_to(problem, shape); };
  std::vector<Found> all;
  const auto add = [&](const std::vector<Result>& results, const std::string& source) {
    for (const Result& result : results) {
      const std::optional<double> apart =
          result.key.device == key.device ? distance(result.key.shape) : std::nullopt;
      if (apart) all.push_back({result, source, *apart});
    }
  };
  for (Layer& layer : caches_) {
    layer.attempt([&](Cache& cache) {
      add(cache.results_near(key, distance, kNeighbours), cache.path());
      for (const std::string& earlier : cache.earlier_keys(key.op, problem.op().manifest())) {
        add(cache.results_near({earlier, key.device, key.shape}, distance, kNeighbours),
            cache.path());
      }
    });
  }
  add(shipped(problem.op()).results, kShipped);
  for (const FoundRange& found :
       problem.op().is_proven() ? ranges(problem.op(), device) : std::vector<FoundRange>()) {
    if (const auto result = nearest_winner(found.range, problem, device))
      add({*result}, found.source);
  }
  std::stable_sort(all.begin(), all.end(),
                   [](const Found& a, const Found& b) { return a.distance < b.distance; });
  return all;
}

std::vector<Layers::Found> Layers::on_other_devices(const Problem& problem,
                                                    const DeviceInfo& device) {
  const ResultKey key = result_key(problem, device);
  std::vector<Found> all;
  const auto add = [&](const std::vector<Result>& results, const std::string& source) {
    for (const Result& result : results) {
      if (result.key.shape == key.shape && result.key.device != key.device)
        all.push_back({result, source});
    }
  };
  for (Layer& layer : caches_)
    add(layer.attempt([&](Cache& cache) { return cache.results_on_any_device(key); }),
        layer.cache.path());
  add(shipped(problem.op()).results, kShipped);
  return all;
}

std::vector<Layers::FoundRange> Layers::ranges(const Op& op, const DeviceInfo& device) {
  std::vector<FoundRange> all;
  for (Layer& layer : caches_) {
    for (Range& range :
         layer.attempt([&](Cache& cache) { return cache.ranges(op.key(), device.key()); }))
      all.push_back({std::move(range), layer.cache.path()});
  }
  for (const Range& range : shipped(op).ranges) {
    if (range.key.device == device.key()) all.push_back({range, kShipped});
  }
  return all;
}

std::set<std::string> Layers::devices_with_results(const Op& op) {
  std::set<std::string> devices;
  for (Layer& layer : caches_) {
    for (const std::string& device :
         layer.attempt([&](Cache& cache) { return cache.devices_with_results(op.key()); }))
      devices.insert(device);
  }
  for (const Result& result : shipped(op).results) devices.insert(result.key.device);
  for (const Range& range : shipped(op).ranges) devices.insert(range.key.device);
  return devices;
}

std::optional<Binary> Layers::binary(const std::string& key,
                                     const std::optional<std::string>& compiler) {
  for (Layer& layer : caches_) {
    if (auto found = layer.attempt([&](Cache& cache) { return cache.binary(key, compiler); }))
      return found;
  }
  return std::nullopt;
}

void Layers::store_binary(const StoredBinary& stored) {
  caches_.front().attempt([&](Cache& cache) { cache.store_binary(stored); });
}

}  // namespace hone
