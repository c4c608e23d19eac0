#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "runtime/runtime.hpp"
#include "tuner/guarded_buffer.hpp"

namespace hone {

/// A plan bound for the workbench.
struct Contender {
  Plan plan;
  std::unique_ptr<Executable> executable;
};

struct Verdict {
  double error = 0;     ///< As a share of the tolerance.
  std::string problem;  ///< Empty if it passed.

  bool passed() const { return problem.empty(); }
};

using StageTimes = std::map<std::string, double>;

/// Those that a workbench runs to make test data and to judge by it.
std::vector<Kernel> kernels_of(const std::vector<Check>& checks);

/// Test data for one problem, on which plans are checked and timed.
class Workbench {
 public:
  Workbench(Runtime& runtime, const Problem& problem);
  /// Just for verifying on one check, with `scalars` in place of those operands' samples.
  Workbench(Runtime& runtime, const Problem& problem, Check check, const Config& scalars);

  Contender bind(Plan plan);
  Contender bind(const Config& config);

  int check_count() const { return static_cast<int>(checks_.size()); }
  /// Whether its input may be one that the kernel is not meant for, and so may make it fault.
  bool is_tentative(int check) const { return checks_.at(check).control.has_value(); }
  /// Makes a check's input and reference, unless they are there already. Throws ErrorKind::tuning
  /// if one of its audits fails, or its control.
  void load(int check);
  /// How long load() would take for a check that it has loaded before.
  Seconds reload_time(int check) const { return reload_times_.at(check); }
  /// Runs a contender on poisoned outputs and workspace, then looks at the outputs, the guard zones
  /// and the inputs.
  Verdict verify(const Contender& contender, int check);

  /// One cold run on the first check's input.
  double sample_us(const Contender& contender);
  /// The same, but never as a graph, however short the problem.
  double single_call_us(const Contender& contender);
  StageTimes sample_stages_us(const Contender& contender);

  /// A call of a contender on the first check's input.
  Invocation loaded_invocation(const Contender& contender);

 private:
  /// A buffer for each operand. Short kernels are timed on several sets, so that each starts cold.
  struct OperandSet {
    std::vector<GuardedBuffer> buffers;
    std::vector<Argument> arguments;
  };

  /// A check's `expected`, which is copied back instead of being computed again.
  struct KeptReference {
    std::shared_ptr<void> memory;
    std::vector<std::uint64_t> checksums;  ///< Of the inputs that it is for, and of itself.
  };

  void prepare(bool is_for_timing);
  OperandSet allocate_operands();
  float score(const Plan& measure);
  std::optional<std::string> complaint_of(const std::vector<Audit>& audits);
  void run_own(const Plan& plan, const OperandSet& set);
  void fill(const Check& check, const OperandSet& set);
  void compute_reference(const Check& check);
  void keep_reference(int check);
  bool restore_reference(int check);
  const Executable& own_executable(const Plan& plan);
  /// Returns use(), and gives up the kept references if it needs their memory.
  template <class Use>
  auto with_room(Use use);
  void reserve_workspace(const Contender& contender);
  std::vector<std::uint64_t> input_checksums(bool with_expected = false);
  std::string find_damage();
  Invocation invocation(const OperandSet& set) const;

  Runtime& runtime_;
  Device& device_;
  Problem problem_;
  std::vector<Check> checks_;
  std::vector<Operand> op_operands_;
  std::vector<Operand> all_operands_;  ///< The op's, then `expected` and `score`.
  std::vector<OperandSet> sets_;
  std::optional<GuardedBuffer> workspace_;
  std::optional<int> loaded_;
  std::set<int> vetted_;  ///< The checks whose audits and control have held.
  std::vector<std::uint64_t> loaded_checksums_;
  std::map<int, KeptReference> kept_;
  std::map<int, Seconds> reload_times_;
  /// The checks' own plans, each bound once. A measure can have hundreds of GEMMs.
  std::map<const Plan*, std::unique_ptr<Executable>> own_executables_;
};

}  // namespace hone
