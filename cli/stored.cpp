#include "cli/stored.hpp"

#include <algorithm>

#include "catalog/registry.hpp"
#include "cli/request.hpp"
#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "templates/builtin_ops.hpp"

namespace hone::cli {
namespace {

bool has_fields(const Config& shape, const Config& wanted) {
  return std::all_of(wanted.begin(), wanted.end(), [&](const auto& field) {
    return std::any_of(shape.begin(), shape.end(), [&](const auto& given) {
      return equal_ignoring_case(given.first, field.first) &&
             equal_ignoring_case(to_string(given.second), to_string(field.second));
    });
  });
}

/// A misspelt name would just match nothing, so it is refused.
void check_known(const std::string& name, const char* what, std::vector<std::string> known) {
  if (std::any_of(known.begin(), known.end(),
                  [&](const std::string& other) { return equal_ignoring_case(name, other); }))
    return;
  std::sort(known.begin(), known.end());
  known.erase(std::unique(known.begin(), known.end()), known.end());
  reject("unknown {} {}. {}", what, quote(name), suggest(name, known));
}

bool has_file(const Cache& cache) {
  // A folder that may not be searched is not the same as no file.
  std::error_code error;
  const bool is_found = std::filesystem::exists(cache.path(), error);
  if (error)
    fail(ErrorKind::cache, "cannot use the cache {}: {}", cache.path().string(), error.message());
  return is_found;
}

template <class Record>
std::vector<Record> matching(std::vector<Record> records, const Options& options) {
  const KeyFilter passes(options);
  Appraiser appraiser;
  std::erase_if(records, [&](const Record& record) {
    return !passes(record.key, record.manifest) ||
           (options.stale && appraiser.appraise(record).status != "stale");
  });
  return records;
}

}  // namespace

const Op* Appraiser::op_of(const ResultKey& key, const std::string& manifest) {
  const auto [entry, is_new] = ops_.try_emplace({key.op, manifest});
  if (!is_new) return entry->second;
  try {
    const Op* op = manifest.empty() ? builtin_ops().find(key.op) : &load_manifest(manifest);
    return entry->second = op != nullptr && op->name() == key.op_name() ? op : nullptr;
  } catch (const Error&) {
    return nullptr;
  }
}

std::optional<Problem> Appraiser::problem_of(const ResultKey& key, const std::string& manifest) {
  try {
    if (const Op* op = op_of(key, manifest)) return Problem::parse(*op, key.shape);
  } catch (const Error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

Appraiser::Appraisal Appraiser::appraise(const Result& result) {
  const auto [device, is_new] = devices_.try_emplace(result.key.device);
  if (const auto info = is_new ? DeviceInfo::from_key(result.key.device) : std::nullopt) {
    // A command compiles each kernel once, and not into the cache, which it may only be reading.
    static std::map<std::string, KernelStore> stores;
    KernelStore& store = stores.try_emplace(info->target(), *info, nullptr).first->second;
    device->second =
        freshness_for(*info, store.compiler_version(), may_compile_ ? &store : nullptr);
  }
  const Op* op = op_of(result.key, result.manifest);
  if (op == nullptr)
    return {"unknown", result.manifest.empty()
                           ? "this program has no such op"
                           : "its manifest cannot be read at " + result.manifest};
  if (!device->second) return {"unknown", "this hone does not know its kind of device"};
  try {
    const Problem problem = Problem::parse(*op, result.key.shape);
    if (const auto why = device->second->why_stale(problem, result)) return {"stale", *why};
    return {"fresh", "", {device->second->provenance(problem, result.config).sources}};
  } catch (const Error& error) {
    return {"stale", fmt::format("shape: {}", error.what())};
  }
}

Appraiser::Appraisal Appraiser::appraise(const Range& range) {
  Appraisal whole{"fresh"};
  for (std::size_t member = 0; member < range.members.size(); ++member) {
    Appraisal appraisal = appraise(range.result_of(member));
    if (appraisal.status != "fresh") return appraisal;
    whole.sources.push_back(appraisal.sources.front());
  }
  return whole;
}

KeyFilter::KeyFilter(const Options& options) {
  std::vector<std::string> names;
  std::vector<std::string> fields;
  const auto learn = [&](const std::string& name, const std::string& shape) {
    names.insert(names.end(), {name, std::string(split(name, '.').front())});
    for (const std::string_view field : split(shape, ','))
      fields.emplace_back(field.substr(0, field.find('=')));
  };
  for (const auto& op : builtin_ops().all()) learn(op->name(), op->example().to_string());
  if (!options.ops.empty() || !options.shapes.empty()) {
    for (const ResultKey& key : Cache(options.cache).one_key_of_each_op())
      learn(key.op_name(), key.shape);
  }
  for (const std::string& name : options.ops) {
    if (names_a_manifest(name)) {
      learn("", ops_.emplace_back(&find_op(name))->example().to_string());
    } else {
      check_known(names_.emplace_back(name), "op", names);
    }
  }
  for (const std::string& shape : options.shapes) {
    for (const auto& field : shapes_.emplace_back(parse_assignments(shape)))
      check_known(field.first, "field", fields);
  }
  if (options.device.starts_with("cuda")) {
    device_ = describe_device(requested_device(options)).key();
  } else {
    device_ = options.device;
  }
}

bool KeyFilter::operator()(const ResultKey& key, const std::string& manifest) const {
  const std::string name = key.op_name();
  const auto is_op = [&](const Op* op) {
    return op->key() == key.op || (op->manifest() == manifest && op->name() == name);
  };
  const auto is_named = [&](const std::string& given) {
    return equal_ignoring_case(given, name) || equal_ignoring_case(given, split(name, '.').front());
  };
  const auto fits = [&](const Config& wanted) {
    return has_fields(parse_assignments(key.shape), wanted);
  };
  return ((ops_.empty() && names_.empty()) || std::any_of(ops_.begin(), ops_.end(), is_op) ||
          std::any_of(names_.begin(), names_.end(), is_named)) &&
         (shapes_.empty() || std::any_of(shapes_.begin(), shapes_.end(), fits)) &&
         lower_case(key.device).find(lower_case(device_)) != std::string::npos;
}

void require_cache(const Options& options) {
  if (const Cache cache(options.cache); !has_file(cache))
    fail(ErrorKind::cache, "there is no cache at {}", cache.path().string());
}

void expect_cache(const Options& options) {
  if (!options.cache.empty()) return require_cache(options);
  if (const Cache cache(options.cache); !has_file(cache))
    fmt::print(stderr, "There is no cache at {} yet.\n", cache.path().string());
}

std::vector<Result> matching_results(Cache& cache, const Options& options) {
  return matching(cache.results(), options);
}

std::vector<Range> matching_ranges(Cache& cache, const Options& options) {
  return matching(cache.ranges(), options);
}

std::string device_name(const ResultKey& key) {
  return key.device.substr(0, key.device.rfind(" (sm_"));
}

std::string changes_from(const Config& base, Config config) {
  std::erase_if(config, [&](const auto& entry) {
    const auto found = base.find(entry.first);
    return found != base.end() && found->second == entry.second;
  });
  return to_string(config);
}

std::vector<Trial> ranked(std::vector<Trial> trials) {
  const auto time = [](const Trial& trial) {
    return trial.time_us.value_or(std::numeric_limits<double>::max());
  };
  std::stable_sort(trials.begin(), trials.end(),
                   [&](const Trial& a, const Trial& b) { return time(a) < time(b); });
  return trials;
}

}  // namespace hone::cli
