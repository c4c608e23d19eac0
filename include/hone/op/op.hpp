#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "hone/op/device_info.hpp"
#include "hone/op/plan.hpp"
#include "hone/op/problem.hpp"
#include "hone/op/signature.hpp"
#include "hone/op/space.hpp"

#pragma GCC visibility push(default)
namespace hone {

/// A test of a check itself, which runs once the check's reference has. Its plan is like `measure`.
struct Audit {
  enum class Wants {
    pass,  ///< A score of at most 1: the reference is sound.
    fail,  ///< A score above 1: the plan measures a wrong result, which the check must notice.
  };

  Plan plan;
  Wants wants;
  std::string complaint;           ///< What it means if the score is not as wanted, and the remedy.
  std::vector<Audit> causes = {};  ///< They run only then, and the first complaint is the better.
};

/// One test input with the means to judge a result on it. Its plans run on the device under test
/// and see two more operands after the op's own: `expected`, then `score`.
struct Check {
  std::string name;
  /// Writes the `in` and `inout` operands, the same way every time.
  Plan fill;
  /// Writes `expected`: a higher-precision result, or whatever `measure` needs. It may change no
  /// other operand.
  Plan reference;
  i64 expected_bytes = 0;
  /// Raises the float `score` from zero to the worst error, as a share of the tolerance.
  Plan measure;
  /// Operands whose bytes come from the host, after `fill` has run.
  std::map<int, std::function<std::string()>> uploads = {};
  /// Parts of `expected` that come from the host before `reference` runs, by their offsets.
  std::map<i64, std::function<std::string()>> expected_uploads = {};
  std::vector<Audit> audits = {};
  /// For an input that the kernel may not be meant for: a plan that is right wherever the kernel is
  /// meant to be. The check counts only if the audits hold and this plan passes.
  std::optional<Plan> control = {};
  /// The check counts only if the one before it does.
  bool follows_previous = false;
  /// The config that `reference` runs, if it is one. That config passes without a run.
  std::optional<Config> reference_config = {};
};

/// The least work that a stage must do.
struct StageCost {
  std::string stage;
  double bytes = 0;
  double tensor_flops = 0;  ///< On 16-bit operands.
};

/// The same operation by the vendor's libraries, to compare with.
struct Baseline {
  std::string name;
  Plan plan;
};

/// Every op has "standard", and "small" for the host device.
struct Suite {
  std::string name;
  std::vector<std::string> shapes;
  /// How many times each shape counts in a geomean; once each if this is empty.
  std::vector<int> weights = {};
};

/// Everything that the engine knows of an operation. All of it is pure: no call touches a device.
class HONE_API Op {
 public:
  Op(std::string name, std::string summary, std::vector<Field> fields, std::vector<Suite> suites);
  virtual ~Op() = default;
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;

  const std::string& name() const { return name_; }
  const std::string& summary() const { return summary_; }
  const std::vector<Field>& fields() const { return fields_; }
  const std::vector<Suite>& suites() const { return suites_; }
  const std::vector<Signature>& signatures() const { return signatures_; }
  bool has_suite(std::string_view name) const;
  const Suite& suite_named(std::string_view name) const;
  std::vector<Problem> suite(std::string_view name) const;

  /// A problem to show the op by.
  virtual Problem example() const { return suite(suites_.at(0).name).at(0); }

  /// What its results are stored under: the name, and for a manifest an @ and a digest.
  virtual const std::string& key() const { return name_; }
  /// Unlike the key, it changes with any edit of a manifest or its sources.
  virtual const std::string& edition() const { return name_; }
  /// The file that describes it, if one does.
  virtual std::string manifest() const { return {}; }

  /// Results that come with the op, in the JSON that `hone cache export` writes.
  const std::string& shipped_results() const { return shipped_results_; }
  void ship_results(std::string json) { shipped_results_ = std::move(json); }

  /// Whether its configs are known to be right at every size and value of a scalar, as those of
  /// hone's own ops are. Otherwise a winner is used only where the tuner has seen it pass.
  bool is_proven() const { return is_proven_; }
  void declare_proven() { is_proven_ = true; }

  /// What looks like a mistake in its description, but does no harm.
  virtual std::vector<std::string> warnings() const { return {}; }
  /// For an op with constrained scalars: the op as it is when those have these values.
  virtual std::shared_ptr<const Op> with_scalars(const Config& /*values*/) const { return nullptr; }
  /// For a user's kernel: the op as it is when its checks use the data in a folder.
  virtual std::shared_ptr<const Op> with_test_data(const std::string& /*folder*/) const {
    return nullptr;
  }
  /// That folder, if it has one.
  virtual std::string test_data() const { return {}; }

  /// Throws if fields that are each legal are not so together.
  virtual void validate(const Problem& /*problem*/) const {}
  /// For a problem that repeats the same work: a shorter one with the same space, to search on.
  virtual std::optional<Problem> stand_in(const Problem& /*problem*/) const { return {}; }
  /// By default, those of the signature that the problem selects.
  virtual std::vector<Operand> operands(const Problem& problem) const;
  virtual Space space(const Problem& problem, const DeviceInfo& device) const = 0;
  /// Valid and decent for every legal problem on every supported device.
  virtual Config default_config(const Problem& problem, const DeviceInfo& device) const = 0;
  virtual Plan plan(const Problem& problem, const Config& config,
                    const DeviceInfo& device) const = 0;

  /// The first is typical, and is the one that is timed. The others are the hard ones.
  virtual std::vector<Check> checks(const Problem& problem) const = 0;
  virtual std::vector<StageCost> cost(const Problem& problem) const = 0;
  virtual std::vector<Baseline> baselines(const Problem& /*problem*/) const { return {}; }

 protected:
  /// For constructors.
  void declare(Signature signature);

 private:
  std::string name_;
  std::string summary_;
  std::vector<Field> fields_;
  std::vector<Suite> suites_;
  std::vector<Signature> signatures_;
  std::string shipped_results_;
  bool is_proven_ = false;
};

class OpRegistry {
 public:
  Op& add(std::unique_ptr<Op> op);

  /// Null if there is none of just that name.
  const Op* find(std::string_view name) const;
  /// Throws, with a suggestion, if there is none of that name.
  const Op& at(std::string_view name) const;
  const std::vector<std::unique_ptr<Op>>& all() const { return ops_; }

 private:
  std::vector<std::unique_ptr<Op>> ops_;
};

}  // namespace hone
#pragma GCC visibility pop
