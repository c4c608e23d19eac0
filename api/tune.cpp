#include "hone/tune.hpp"

#include <atomic>

#include "catalog/manifest/callers_data.hpp"
#include "catalog/registry.hpp"
#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/overloaded.hpp"
#include "hone/tune_range.hpp"
#include "runtime/layers.hpp"
#include "system/files.hpp"
#include "tuner/range/range_tuner.hpp"
#include "tuner/tuner.hpp"
#include "tuner/worker.hpp"
#include "tuner/worker_client.hpp"

namespace hone {
namespace {

std::atomic<bool> program_can_serve = false;

std::filesystem::path worker_for(const Op& op) {
  if (!is_registered(op)) return find_worker_program();
  // Otherwise starting the program would run all of it again, and so on for ever.
  if (!program_can_serve)
    reject("to tune {}, call hone::serve_if_worker(argc, argv) at the start of main()", op.name());
  return std::filesystem::read_symlink("/proc/self/exe");
}

}  // namespace

void serve_if_worker(int argc, char** argv) {
  if (argc == 2 && argv[1] == std::string_view("worker") && has_tuner_link())
    std::exit(serve_as_worker(find_op));
  program_can_serve = true;
}

std::optional<std::filesystem::path> writable_cache(const std::filesystem::path& cache) {
  return is_frozen_by_environment() ? std::nullopt : std::optional(Cache(cache).path());
}

TuneResult tune(const Op& op, Shape shape, const TuneOptions& options) {
  const Problem problem(op, shape);
  if (options.data.empty()) return tune_problem(problem, options, {worker_for(op)});
  if (op.manifest().empty())
    reject("{} is tuned on data of its own. Only a manifest's kernel takes the caller's",
           op.name());
  const TemporaryFolder folder;
  manifest::CallersData::write(folder.path(), problem, options.data);
  const std::shared_ptr<const Op> with_data = op.with_test_data(folder.path());
  return tune_problem(Problem(*with_data, shape), options, {worker_for(op)});
}

TuneResult tune(std::string_view op, Shape shape, const TuneOptions& options) {
  return tune(find_op(op), shape, options);
}

RangeResult tune_range(const Op& op, Shape shape, const TuneOptions& options) {
  Config given;
  for (const auto& [name, value] : shape) {
    const Value own =
        std::visit(Overloaded{[](std::string_view text) { return Value(std::string(text)); },
                              [](auto number) { return Value(number); }},
                   value);
    if (!given.emplace(name, own).second) reject("{}: {} is given twice", op.name(), name);
  }
  TunedRange tuned = tune_shape_range(ShapeRange(op, given), options, {worker_for(op)});
  RangeResult result{op.name(),
                     describe_device(options.device).name,
                     parse_assignments(tuned.range.key.shape),
                     {},
                     std::move(tuned.range.samples),
                     tuned.trials,
                     std::move(tuned.warning)};
  for (const Range::Member& member : tuned.range.members) result.configs.push_back(member.config);
  return result;
}

RangeResult tune_range(std::string_view op, Shape shape, const TuneOptions& options) {
  return tune_range(find_op(op), shape, options);
}

}  // namespace hone
