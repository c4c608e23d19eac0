#pragma once

#include <map>
#include <memory>
#include <optional>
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

/// Test data for one problem, on which plans are checked and timed.
class Workbench {
 public:
  Workbench(Runtime& runtime, const Problem& problem);

  Contender bind(Plan plan);
  Contender bind(const Config& config);

  int check_count() const { return static_cast<int>(checks_.size()); }
  /// Makes a check's input and reference, unless they are there already.
  void load(int check);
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

  OperandSet allocate_operands();
  void run_own(const Plan& plan, const OperandSet& set);
  void fill(const Check& check, const OperandSet& set);
  void reserve_workspace(const Contender& contender);
  std::vector<std::uint64_t> input_checksums();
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
  std::vector<std::uint64_t> loaded_checksums_;
};

}  // namespace hone
