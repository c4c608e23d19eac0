#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/op_warnings.hpp"
#include "cli/output.hpp"
#include "cli/plan_json.hpp"
#include "cli/request.hpp"
#include "compiler/cuda_compiler.hpp"
#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "device/launch_rules.hpp"
#include "runtime/code_digest.hpp"
#include "runtime/selection.hpp"
#include "system/files.hpp"

namespace hone::cli {
namespace {

struct Planned {
  Problem problem;
  Config config;
  Plan plan;
};

/// Each distinct kernel of a plan once, or only the one that --kernel names.
std::vector<Kernel> chosen_kernels(const Plan& plan, const std::string& wanted) {
  std::vector<Kernel> kernels;
  std::vector<std::string> names;
  std::set<std::string> seen;
  for (Kernel& kernel : plan.kernels()) {
    if (!seen.insert(kernel.digest(false)).second) continue;
    names.push_back(kernel.symbol());
    if (wanted.empty() || wanted == kernel.symbol()) kernels.push_back(std::move(kernel));
  }
  if (kernels.empty() && !wanted.empty()) {
    reject("the plan has no kernel {}. {}", quote(wanted), suggest(wanted, names));
  }
  return kernels;
}

void emit_code(const Options& options, const DeviceInfo& device, const Plan& plan) {
  if (device.is_host)
    reject("--emit {} needs a GPU architecture, such as --arch sm_90a", options.emit);
  const std::vector<Kernel> kernels = chosen_kernels(plan, options.kernel);
  const bool is_ptx = options.emit == "ptx";
  const bool to_files = !options.output.empty();
  if (!is_ptx && !to_files && (kernels.size() > 1 || isatty(STDOUT_FILENO) != 0)) {
    reject("a cubin holds one kernel and is binary. Add -o FOLDER, or --kernel {} > FILE",
           kernels.back().symbol());
  }
  const CudaCompiler compiler(device.target());
  std::map<std::string, int> seen;
  for (const Kernel& kernel : kernels) {
    const std::string code = is_ptx ? compiler.ptx(kernel) : compiler.compile(kernel, {}).image;
    if (!to_files) {
      std::fwrite(code.data(), 1, code.size(), stdout);
      continue;
    }
    const int repeat = ++seen[kernel.symbol()];
    const std::string name = kernel.symbol() + (repeat > 1 ? fmt::format("-{}", repeat) : "");
    const auto file = std::filesystem::path(options.output) / (name + "." + options.emit);
    write_file(file, code);
    fmt::print("{}\n", file.string());
  }
}

void report_resources(const Options& options, const DeviceInfo& device,
                      const std::vector<Planned>& all, KernelStore& store) {
  Json results = Json::array();
  Table table({"shape", "kernel", "registers", "spill bytes", "stack bytes", "shared bytes",
               "binary bytes"});
  for (const auto& [problem, config, plan] : all) {
    Json kernels = Json::array();
    std::set<std::string> listed;
    for (const Step& step : plan.steps()) {
      const auto* launch = std::get_if<Launch>(&step.work);
      if (launch == nullptr) continue;
      const std::shared_ptr<const Binary> binary = store.get(launch->kernel);
      const Resources& used = binary->resources;
      check_launch_size(*launch, device, used);
      if (!listed.insert(launch->kernel.digest(device.is_host)).second) continue;
      const int shared = used.static_shared_bytes + launch->shared_bytes;
      kernels.push_back({{"name", launch->kernel.symbol()},
                         {"registers", used.registers},
                         {"spill_bytes", used.spill_bytes},
                         {"stack_bytes", used.stack_bytes},
                         {"shared_bytes", shared},
                         {"binary_bytes", binary->image.size()}});
      table.add({brief_shape(problem), launch->kernel.symbol(), std::to_string(used.registers),
                 std::to_string(used.spill_bytes), std::to_string(used.stack_bytes),
                 std::to_string(shared), std::to_string(binary->image.size())});
    }
    results.push_back({{"op", problem.op().name()},
                       {"arch", device.target()},
                       {"shape", to_json(problem.values())},
                       {"config", to_json(config)},
                       {"workspace_bytes", plan.workspace_bytes()},
                       {"code", device.is_host ? Json() : Json(code_digest(plan, store))},
                       {"kernels", kernels}});
  }
  options.json ? print_json({{"results", results}}) : table.print();
}

void add_kernels(std::vector<Kernel>& kernels, const Plan& plan) {
  std::ranges::move(plan.kernels(), std::back_inserter(kernels));
}

/// Cards of one architecture differ in their number of SMs, and a default config may follow that.
void add_for_any_sm_count(std::vector<Kernel>& kernels, const Problem& problem, DeviceInfo device) {
  constexpr int kMostSms = 256;
  std::set<Config> seen;
  for (device.sm_count = 1; device.sm_count <= kMostSms && !device.is_host; ++device.sm_count) {
    const auto [config, is_new] = seen.insert(problem.op().default_config(problem, device));
    if (is_new) add_kernels(kernels, problem.op().plan(problem, *config, device));
  }
}

/// What dispatch would run on this device, and on each other of its architecture that has results.
std::vector<Kernel> dispatched_kernels(const DeviceInfo& device, const std::vector<Planned>& all,
                                       Layers& layers, KernelStore& store) {
  std::map<std::string, DeviceInfo> devices = {{device.key(), device}};
  for (const Planned& planned : all) {
    for (const std::string& key : layers.devices_with_results(planned.problem.op())) {
      if (const auto other = DeviceInfo::from_key(key); other && other->target() == device.target())
        devices.emplace(key, *other);
    }
  }
  std::vector<Kernel> kernels;
  for (const auto& [key, each] : devices) {
    for (const Planned& planned : all) {
      const Op& op = planned.problem.op();
      // A frozen process has no compiler, and so takes more results for fresh.
      for (const Config& config :
           {op.default_config(planned.problem, each),
            choose_config(planned.problem, layers,
                          freshness_for(each, store.compiler_version(), &store))
                .choice.config,
            choose_config(planned.problem, layers, freshness_for(each, std::nullopt, &store))
                .choice.config}) {
        add_kernels(kernels, op.plan(planned.problem, config, each));
      }
    }
  }
  for (const Planned& planned : all)
    add_for_any_sm_count(kernels, planned.problem, device.in_part());
  return kernels;
}

}  // namespace

int compile(const Options& options) {
  if (options.ops.size() != 1 && !options.emit.empty())
    reject("--emit takes one op. `hone ops` lists them");
  const bool emits_code = !options.emit.empty() && options.emit != "plan";
  if (!emits_code && !(options.kernel.empty() && options.output.empty())) {
    reject("--kernel and --output go with --emit ptx or --emit cubin");
  }
  Options request = options;
  request.takes_example = true;
  if (options.arch == "host") request.device = "host";
  std::vector<Problem> problems = requested_problems(request);
  warn_of_mistakes(problems);
  if (!options.emit.empty()) problems.erase(problems.begin() + 1, problems.end());
  const DeviceInfo device = target_device(options);
  const Config overrides = parse_assignments(options.config);

  std::vector<Planned> all;
  for (const Problem& problem : problems) {
    const Op& op = problem.op();
    const Config config =
        op.space(problem, device).complete(overrides, op.default_config(problem, device));
    all.push_back({problem, config, op.plan(problem, config, device)});
  }
  const auto& [problem, config, plan] = all.front();
  if (emits_code) {
    emit_code(options, device, plan);
  } else if (options.emit == "plan") {
    Json json = {{"op", problem.op().name()},
                 {"shape", to_json(problem.values())},
                 {"config", to_json(config)}};
    json.update(plan_json(plan, problem.op().operands(problem)));
    print_json(json);
  } else {
    if (!options.cache.empty())
      Cache(options.cache).transaction([] {});  // It must take what is made.
    Layers layers({.cache = options.cache, .patience = std::chrono::seconds(30)});
    KernelStore store(device, &layers);
    std::vector<Kernel> kernels;
    if (options.config.empty()) kernels = dispatched_kernels(device, all, layers, store);
    for (const Planned& planned : all) add_kernels(kernels, planned.plan);
    store.get_all(kernels);
    report_resources(options, device, all, store);
  }
  return kDone;
}

}  // namespace hone::cli
