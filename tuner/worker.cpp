#include "tuner/worker.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <deque>
#include <nlohmann/json.hpp>

#include "compiler/cuda_compiler.hpp"
#include "core/fail.hpp"
#include "core/json.hpp"
#include "core/problem_with_scalars.hpp"
#include "system/process.hpp"
#include "tuner/ceilings.hpp"
#include "tuner/timing.hpp"
#include "tuner/workbench.hpp"
#include "tuner/worker_messages.hpp"

namespace hone {
namespace {

constexpr Seconds kCandidateTiming{0.03};
constexpr std::size_t kMostSamples = 15;
constexpr std::size_t kMostBound = 16;

Problem requested_problem(const OpFinder& find, const Json& start) {
  const std::string name = start["op"];
  const Op& op = find(name);
  if (op.key() != start["key"].get<std::string>())
    fail(ErrorKind::tuning, "{} or its sources changed during the tuning. Start it again", name);
  // A worker serves one op in all its life.
  static std::shared_ptr<const Op> with_data;
  if (const std::string folder = start["test_data"]; !folder.empty())
    with_data = op.with_test_data(folder);
  return Problem::parse(with_data ? *with_data : op, start["shape"].get<std::string>());
}

class Worker {
 public:
  virtual ~Worker() = default;
  virtual Json answer(const Json& request) = 0;
};

class CompileWorker : public Worker {
 public:
  CompileWorker(const OpFinder& find, const Json& start)
      : problem_(requested_problem(find, start)),
        device_(from_message<DeviceInfo>(start["compiles_for"])),
        compiler_(device_.target()) {
    // The tuner and the device's worker each do one thing at a time, so they go first.
    constexpr int kNiceness = 5;
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + kNiceness);
    if (start["precompiles"]) compiler_.precompile_headers();
  }

  Json answer(const Json& request) override {
    const Op& op = problem_.op();
    const Json& config = request["config"];
    const std::vector<Kernel> kernels =
        config.is_null() ? kernels_of(op.checks(problem_))
                         : op.plan(problem_, to_config(config), device_).kernels();
    const Binary binary = compiler_.compile(kernels.at(request["index"]), {});
    write_file(request["image"].get<std::string>(), binary.image);
    return to_message(binary);
  }

 private:
  Problem problem_;
  DeviceInfo device_;
  CudaCompiler compiler_;
};

class DeviceWorker : public Worker {
 public:
  DeviceWorker(const OpFinder& find, const Json& start)
      : runtime_(
            DeviceId::parse(start["device"].get<std::string>()),
            {.cache = start["cache"].get<std::string>(), .patience = std::chrono::seconds(30)}),
        problem_(requested_problem(find, start)) {}

  Json answer(const Json& request) override {
    const std::string verb = request["do"];
    if (verb == "ceilings") {
      const Ceilings ceilings = measure_ceilings(runtime_).value_or(Ceilings());
      return {{"bytes", ceilings.bytes_per_us}, {"flops", ceilings.flops_per_us}};
    }
    if (verb == "visit") return visit(request);
    if (verb == "move") {
      recent_.clear();
      workbench_.reset();
      elsewhere_.reset();
      problem_ = Problem::parse(problem_.op(), request["shape"].get<std::string>());
      return Json::object();
    }
    if (verb == "verify there")
      return reply_with(elsewhere_->verify(elsewhere_->bind(to_config(request["config"])), 0));
    if (!workbench_) workbench_.emplace(runtime_, problem_);
    if (verb == "load") {
      workbench_->load(request["check"]);
      return {{"reload_seconds", workbench_->reload_time(request["check"]).count()}};
    }
    if (verb == "race")
      return {
          {"times", race_configs(request["configs"], Seconds(request["seconds"].get<double>()))}};
    if (verb == "probe") return {{"busy", is_device_busy(runtime_)}};
    const std::shared_ptr<const Contender> contender = bound(request["config"]);
    const Verdict verdict = workbench_->verify(*contender, request["check"]);
    Json reply = reply_with(verdict);
    if (verb == "evaluate" && verdict.passed())
      time(*contender, request["stage"], request["best_us"], reply);
    return reply;
  }

 private:
  static Json reply_with(const Verdict& verdict) {
    return {{"error", verdict.error}, {"problem", verdict.problem}};
  }

  /// A finalist comes back for each check, and then for the race.
  std::shared_ptr<const Contender> bound(const Json& given) {
    const Config config = to_config(given);
    for (const auto& [known, contender] : recent_) {
      if (known == config) return contender;
    }
    if (recent_.size() == kMostBound) recent_.pop_front();
    return recent_.emplace_back(config, std::make_shared<Contender>(workbench_->bind(config)))
        .second;
  }

  /// Makes the typical input and its reference for another shape or other scalars.
  Json visit(const Json& request) {
    workbench_.reset();
    elsewhere_.reset();
    const Config scalars = to_config(request["scalars"]);
    const Problem& problem =
        visited_
            .emplace(Problem::parse(problem_.op(), request["shape"].get<std::string>()), scalars)
            .problem();
    Check check = std::move(problem.op().checks(problem).front());
    if (check.reference_config == to_config(request["config"])) return {{"is_reference", true}};
    // At some values of a scalar, such as a factor of 0, the right result is a trivial one.
    if (!scalars.empty())
      std::erase_if(check.audits,
                    [](const Audit& audit) { return audit.wants == Audit::Wants::fail; });
    elsewhere_.emplace(runtime_, problem, std::move(check), scalars).load(0);
    return {{"is_reference", false}};
  }

  void time(const Contender& contender, const std::string& judged, double best_us, Json& reply) {
    const std::vector<Step>& steps = contender.plan.steps();
    const bool has_stages = std::any_of(steps.begin(), steps.end(), [&](const Step& step) {
      return step.stage != steps.front().stage;
    });
    std::vector<double> totals;
    std::map<std::string, std::vector<double>> stages;
    const Deadline deadline(kCandidateTiming);
    do {
      totals.push_back(workbench_->sample_us(contender));
      for (const auto& [stage, us] :
           has_stages ? workbench_->sample_stages_us(contender) : StageTimes())
        stages[stage].push_back(us);
    } while (totals.size() < kMostSamples && !deadline.passed() &&
             !is_hopeless(stages.contains(judged) ? stages[judged] : totals, best_us));
    // The first may include recording a graph, which takes milliseconds.
    if (totals.size() == 1 && steps.size() > 1 && !runtime_.device().info().is_host)
      totals.push_back(workbench_->sample_us(contender));
    reply["time_us"] = candidate_time(totals);
    reply["spread"] = spread(totals);
    reply["stages"] = Json::object();
    for (const auto& [stage, times] : stages) reply["stages"][stage] = median(times);
  }

  RaceTimes race_configs(const Json& configs, Seconds duration) {
    std::vector<std::shared_ptr<const Contender>> contenders;
    for (const Json& config : configs) contenders.push_back(bound(config));
    return race(
        static_cast<int>(contenders.size()),
        [&](int index) { return workbench_->sample_us(*contenders[index]); }, duration);
  }

  Runtime runtime_;
  Problem problem_;
  std::optional<Workbench> workbench_;
  std::deque<std::pair<Config, std::shared_ptr<const Contender>>> recent_;
  std::optional<ProblemWithScalars> visited_;
  std::optional<Workbench> elsewhere_;
};

std::unique_ptr<Worker> start_worker(const OpFinder& find, const Json& start) {
  if (start["version"] != HONE_VERSION) {
    fail(ErrorKind::tuning, "the worker {} is from hone {}, and the library from hone {}",
         own_binary().string(), HONE_VERSION, start["version"].get<std::string>());
  }
  if (start["compiles_for"].is_null()) return std::make_unique<DeviceWorker>(find, start);
  return std::make_unique<CompileWorker>(find, start);
}

}  // namespace

bool has_tuner_link() {
  struct stat link {};
  return fstat(Process::kSideChannel, &link) == 0 && S_ISSOCK(link.st_mode);
}

int serve_as_worker(const OpFinder& find) {
  if (!has_tuner_link()) reject("the worker is started by the tuner. Try `hone tune`");
  // A kernel that never ends must not outlive the tuner, and one that crashes is no news.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  Process::keep_children_in_own_group();
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);

  Channel channel{Descriptor(Process::kSideChannel)};
  std::unique_ptr<Worker> worker;
  while (const std::optional<std::string> line = channel.receive_line({})) {
    const Json request = Json::parse(*line);
    Json reply = Json::object();
    try {
      if (worker) {
        reply = worker->answer(request);
      } else {
        worker = start_worker(find, request);
      }
    } catch (const Error& error) {
      reply = {{"failure", static_cast<int>(error.kind())}, {"message", error.what()}};
    }
    channel.send_line(dump(reply));
  }
  return 0;
}

}  // namespace hone
