#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/binary.hpp"
#include "core/json.hpp"
#include "hone/error.hpp"
#include "system/process.hpp"
#include "tuner/ceilings.hpp"
#include "tuner/time_ledger.hpp"
#include "tuner/timing.hpp"
#include "tuner/workbench.hpp"

namespace hone {

/// The `hone` program that belongs to this library: $HONE_WORKER, or the one installed beside it.
std::filesystem::path find_worker_program();

/// And not about the machine, the cache or the caller.
bool is_about_the_input(const Error& error);

struct Evaluation {
  Verdict verdict;
  double time_us = 0;  ///< Only if it passed.
  double spread = 0;
  StageTimes stages_us;
};

/// A Workbench in another process. What goes wrong there is thrown here, a crash as
/// ErrorKind::fault. After a fault or a time-out the next request starts a new process.
class WorkerClient {
 public:
  struct Setup {
    std::filesystem::path program;  ///< Run with the one argument "worker".
    Problem problem;
    DeviceId device;
    std::filesystem::path cache;
    Seconds timeout;             ///< For one candidate.
    std::function<void()> poll;  ///< Called while waiting. It may throw.
    /// With this it serves compile() alone, and leaves the device untouched.
    std::optional<DeviceInfo> compiles_for = {};
    bool precompiles = false;  ///< It keeps heavy headers precompiled, in its temporary folder.
  };

  explicit WorkerClient(Setup setup) : setup_(std::move(setup)) {}

  /// Any request would do this, but it takes long enough to be worth doing early.
  void ensure_started();

  /// The kernel at `index` among those of the config's plan, or with no config, of the checks.
  Binary compile(const std::optional<Config>& config, std::size_t index, Seconds limit);

  /// From here on it works on another problem of the same op, in the same process.
  void move_to(const Problem& problem);

  /// Readies a check's data. No candidate runs, so a failure here is nobody's but the op's.
  void load(int check);
  /// The same for an input that the kernel may not be meant for. False if it is not.
  bool try_load(int check);
  /// These two expect their check to be loaded; for evaluate() that is the first.
  Verdict verify(const Config& config, int check);
  /// A candidate is timed only roughly if its `stage`, or else all of it, is well behind `best_us`.
  Evaluation evaluate(const Config& config, const std::string& stage, double best_us);
  /// How long it would take to go through the checks that have been loaded, with no candidate.
  Seconds reload_time() const;

  /// Checks a config on the typical input of another shape, or with other scalars. Nothing if the
  /// reference gives nothing to check against there.
  std::optional<Verdict> verify_at(const Problem& problem, const Config& scalars,
                                   const Config& config);

  RaceTimes race(const std::vector<Config>& configs, Seconds duration);
  bool is_device_busy();
  /// They are measured once in a process for each kind of device.
  std::optional<Ceilings> ceilings();

  /// By the kind of request.
  const TimeLedger& ledger() const { return ledger_; }

 private:
  void request_load(int check);
  Seconds reference_limit() const;
  Json ask(const Json& request, Seconds limit);

  Setup setup_;
  TemporaryFolder scratch_;  ///< The worker's TMPDIR, since a killed one cannot tidy up.
  std::optional<Process> process_;
  std::map<int, Seconds> reload_times_;
  TimeLedger ledger_;
};

}  // namespace hone
