#include "tests/support/testbed.hpp"

#include "embedded/template_files.hpp"
#include "embedded/test_files.hpp"
#include "tuner/workbench.hpp"

namespace hone::test {

bool has_gpu() {
  try {
    return gpu_count() > 0;
  } catch (const Error&) {
    return false;
  }
}

Runtime& runtime_for(DeviceId device) {
  static std::map<std::string, Runtime> runtimes;
  const auto cache = own_binary().parent_path() / "test-binaries.db";
  return runtimes
      .try_emplace(to_string(device), device,
                   LayerOptions{.cache = cache, .patience = std::chrono::seconds(30)})
      .first->second;
}

std::shared_ptr<const SourceTree> test_sources(std::vector<SourceTree::File> more) {
  std::vector<SourceTree::File> files = embedded::template_files();
  for (SourceTree::File& file : embedded::test_files()) files.push_back(std::move(file));
  for (SourceTree::File& file : more) files.push_back(std::move(file));
  return std::make_shared<const SourceTree>(std::move(files));
}

testing::AssertionResult fails_with(const std::function<void()>& action, ErrorKind kind,
                                    const std::vector<std::string>& fragments) {
  try {
    action();
  } catch (const Error& error) {
    const std::string message = error.what();
    if (error.kind() != kind)
      return testing::AssertionFailure() << "another kind of error: " << message;
    for (const std::string& fragment : fragments) {
      if (message.find(fragment) == std::string::npos) {
        return testing::AssertionFailure() << "'" << fragment << "' is not in: " << message;
      }
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

void run_plan(Runtime& runtime, const Plan& plan, const std::vector<Array>& arrays) {
  std::vector<Operand> operands;
  std::vector<Argument> arguments;
  for (const Array& array : arrays) {
    operands.push_back(array.operand("a" + std::to_string(operands.size())));
    arguments.emplace_back(array.data());
  }
  const std::unique_ptr<Executable> executable = runtime.bind(plan, operands);
  executable->run({arguments}, nullptr);
  runtime.device().synchronize();
}

void run_work(Runtime& runtime, Work work, const std::vector<Array>& arrays) {
  Plan plan;
  plan.add("", std::move(work));
  run_plan(runtime, plan, arrays);
}

testing::AssertionResult passes_checks(Runtime& runtime, const std::string& op,
                                       const std::string& shape, const Config& changes,
                                       int most_checks) {
  const Problem problem = Problem::parse(find_op(op), shape);
  const DeviceInfo& device = runtime.device().info();
  const Config config = problem.op()
                            .space(problem, device)
                            .complete(changes, problem.op().default_config(problem, device));
  Workbench workbench(runtime, problem);
  const Contender contender = workbench.bind(config);
  for (int check = 0; check < std::min(workbench.check_count(), most_checks); ++check) {
    const Verdict verdict = workbench.verify(contender, check);
    if (!verdict.passed())
      return testing::AssertionFailure()
             << op << " " << shape << " " << to_string(config) << ": " << verdict.problem;
  }
  return testing::AssertionSuccess();
}

Config random_config(const Problem& problem, const DeviceInfo& device, std::mt19937& random,
                     const Config& fixed) {
  const Space space = problem.op().space(problem, device);
  Config config = problem.op().default_config(problem, device);
  do {
    for (const Parameter& parameter : space.parameters) {
      if (!parameter.affects_accuracy)
        config[parameter.name] = parameter.values[random() % parameter.values.size()];
    }
    for (const auto& [name, value] : fixed) config[name] = value;
    config = space.settled(config);
  } while (!space.contains(config));
  return config;
}

void OnEachDevice::SetUp() {
  if (!is_host() && !has_gpu()) GTEST_SKIP() << "needs a GPU";
}

void OnGpu::SetUp() {
  if (!has_gpu()) GTEST_SKIP() << "needs a GPU";
}

}  // namespace hone::test
