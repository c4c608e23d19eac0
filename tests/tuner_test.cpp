#include "tuner/tuner.hpp"

#include <sys/wait.h>

#include <set>

#include "core/config.hpp"
#include "tests/support/scale_op.hpp"
#include "tests/support/testbed.hpp"

namespace hone::test {
namespace {

class Tuner : public OnEachDevice {
 protected:
  static Problem problem(const char* op) { return Problem::parse(test_ops().at(op), "n=1000"); }

  TuneResult tune(const char* op) const { return tune_problem(problem(op), options, setup); }

  static bool has_children() { return waitpid(-1, nullptr, WNOHANG) != -1; }

  TemporaryFolder folder;
  TuneSetup setup{.worker = own_binary(), .is_busy = [] { return false; }};
  TuneOptions options{.device = id(),
                      .cache = folder.path() / "cache.db",
                      .budget = Seconds(300),
                      .timeout = Seconds(is_host() ? 6 : 2)};
};

HONE_ON_EACH_DEVICE(Tuner);

TEST_P(Tuner, OutlivesEveryKindOfFaultAndFindsTheWinner) {
  const TuneResult result = tune("faulty");
  std::map<std::string, std::string_view> statuses;
  for (const Trial& trial : result.trials) {
    statuses[text(trial.config, "VARIANT")] = to_string(trial.status);
    EXPECT_EQ(trial.message.empty(), trial.status == TrialStatus::ok);
  }
  // The host device stops a stray write as it happens. On a GPU the tuner finds it afterwards.
  const std::string_view stray = is_host() ? "crashed" : "wrong";
  const std::map<std::string, std::string_view> expected = {{"slow", "ok"},
                                                            {"fast", "ok"},
                                                            {"half_writer", "wrong"},
                                                            {"nan_writer", "wrong"},
                                                            {"wrong_when_large", "wrong"},
                                                            {"writes_past_end", stray},
                                                            {"writes_input", stray},
                                                            {"traps", "crashed"},
                                                            {"hangs", "timeout"},
                                                            {"unknown_name", "compile_error"},
                                                            {"huge_block", "launch_error"}};
  EXPECT_EQ(statuses, expected);
  EXPECT_EQ(text(result.trials.front().config, "VARIANT"), "slow");
  EXPECT_EQ(text(result.config, "VARIANT"), "fast");
  EXPECT_LT(result.time_us, result.default_time_us.value());
  EXPECT_EQ(result.earlier_time_us, result.default_time_us);
  EXPECT_FALSE(has_children());

  Runtime later(id(), {options.cache});
  EXPECT_EQ(later.prepare(problem("faulty"))->choice().origin, Origin::tuned);
  EXPECT_EQ(later.kernels().compiles(), 0);
  Cache cache(options.cache);
  EXPECT_EQ(cache.trials(cache.results().at(0).run).size(), result.trials.size());

  // A short second run must not throw the winner away.
  options.evaluations = 1;
  const TuneResult again = tune("faulty");
  EXPECT_EQ(again.config, result.config);
  EXPECT_EQ(again.earlier_time_us, again.time_us);
}

TEST_P(Tuner, KeepsAStoredWinnerThatMetAMishap) {
  const Config unlucky = {{"VARIANT", "huge_block"}};
  Runtime runtime(id(), {options.cache});
  Cache cache(options.cache);
  cache.store_result({result_key(problem("faulty"), runtime.device().info()), unlucky, 0.001, 1,
                      runtime.freshness().provenance(problem("faulty"), unlucky)});
  options.evaluations = 1;
  EXPECT_TRUE(fails_with([&] { tune("faulty"); }, ErrorKind::tuning, {"the stored config stays"}));
  EXPECT_EQ(cache.results().at(0).config, unlucky);
}

TEST_P(Tuner, StoresNothingIfNothingIsRight) {
  EXPECT_TRUE(fails_with([&] { tune("broken"); }, ErrorKind::tuning,
                         {"none of 2 candidates passed", "NaN"}));
  EXPECT_TRUE(Cache(options.cache).results().empty());
}

TEST_P(Tuner, KeepsToTheNumberOfEvaluations) {
  options.evaluations = 3;
  EXPECT_EQ(tune("scale").trials.size(), 3);
}

TEST_P(Tuner, RunsTheSameMachineCodeOnce) {
  // No parameter of this op reaches its kernel.
  const TuneResult result = tune("scale");
  ASSERT_EQ(result.trials.size(), 4);
  for (const Trial& trial : std::span(result.trials).subspan(1)) {
    EXPECT_EQ(trial.time_us, result.trials.front().time_us);
    EXPECT_TRUE(trial.message.starts_with("not run")) << trial.message;
  }
  EXPECT_EQ(result.config, result.trials.front().config);
  EXPECT_TRUE(Cache(options.cache).results().at(0).runners_up.empty());
}

TEST_P(Tuner, SearchesOnAStandInAndConfirmsOnTheProblem) {
  const TuneResult result = tune("repetitive");
  EXPECT_EQ(text(result.config, "VARIANT"), "fast");
  ASSERT_EQ(result.trials.size(), 4);
  EXPECT_EQ(result.trials[1].stage, "stand-in: scale");
  EXPECT_EQ(result.trials[3].config, result.config);
  EXPECT_EQ(Cache(options.cache).results().size(), 2);
}

TEST_P(Tuner, ResumesAfterAnInterruption) {
  options.progress = [](const TuneProgress& progress) { return progress.trials < 3; };
  EXPECT_TRUE(fails_with([&] { tune("scale"); }, ErrorKind::interrupted));
  Cache cache(options.cache);
  const std::vector<Trial> kept = cache.trials(cache.results().at(0).run);
  ASSERT_EQ(kept.size(), 3);
  EXPECT_FALSE(has_children());

  options.progress = nullptr;
  const std::vector<Trial> trials = tune("scale").trials;
  // The precisions are equally fast, so chance picks the one that the last stage builds on.
  const bool kept_precision =
      text(trials.back().config, "PRECISION") == text(kept[2].config, "PRECISION");
  ASSERT_EQ(trials.size(), kept_precision ? 4 : 5);
  std::set<Config> configs;
  for (std::size_t i = 0; i < trials.size(); ++i) {
    EXPECT_EQ(trials[i].is_resumed, i < 3);
    EXPECT_TRUE(configs.insert(trials[i].config).second) << to_string(trials[i].config);
  }
  EXPECT_EQ(trials[2].time_us, kept[2].time_us);
  EXPECT_FALSE(tune("scale").trials.front().is_resumed);
}

TEST_P(Tuner, OnABusyDeviceItWarnsAndKeepsTheIncumbent) {
  Runtime runtime(id(), {options.cache});
  const Config slow = {{"VARIANT", "slow"}};
  Cache cache(options.cache);
  cache.store_result({.key = result_key(problem("faulty"), runtime.device().info()),
                      .config = slow,
                      .time_us = 7,
                      .runners_up = {{{"VARIANT", "fast"}}}});
  setup.only_confirms = true;
  setup.is_busy = [] { return true; };
  const TuneResult disturbed = tune("faulty");
  EXPECT_NE(disturbed.warning.find("busy"), std::string::npos);
  EXPECT_EQ(disturbed.config, slow);
  EXPECT_EQ(cache.results().at(0).time_us, 7);

  // Left alone, the same two trials renew the stale result.
  setup.is_busy = [] { return false; };
  EXPECT_EQ(tune("faulty").trials.size(), 2);
  EXPECT_EQ(runtime.choose(problem("faulty")).origin, Origin::tuned);
  EXPECT_EQ(text(runtime.choose(problem("faulty")).config, "VARIANT"), "fast");
}

TEST_P(Tuner, StartsFromWhatWonOnAnotherDevice) {
  const Config elsewhere = {{"ITEMS", 4}, {"PRECISION", "high"}};
  Cache(options.cache)
      .store_result({{"scale", "another GPU", problem("scale").to_string()}, elsewhere, 1});
  options.evaluations = 4;
  const std::vector<Trial> trials = tune("scale").trials;
  const auto first = std::find_if(trials.begin(), trials.end(),
                                  [](const Trial& trial) { return trial.stage == "scale"; });
  ASSERT_NE(first, trials.end());
  EXPECT_EQ(integer(first->config, "ITEMS"), 4);
}

TEST_P(Tuner, NamesAWorkerThatCannotStart) {
  EXPECT_TRUE(fails_with([&] { tune_problem(problem("scale"), options, {"/no/such/worker"}); },
                         ErrorKind::unavailable, {"/no/such/worker"}));
}

}  // namespace
}  // namespace hone::test
