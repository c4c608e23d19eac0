#include "catalog/manifest/checks.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "catalog/manifest/test_data.hpp"

namespace hone::manifest {
namespace {

SizedTolerance tolerance_for(const Variable& array, const std::optional<Tolerance>& given) {
  const DType type = array.type;
  if (!array.holds_floats()) return {};
  if (given) return {.absolute = given->absolute, .relative = given->relative};
  // Sums that differ in their last bits may round to neighbours. e4m3's least step is 2^-9.
  if (array.is_fp8())
    return array.format->mantissa_bits == 3 ? SizedTolerance{0x1p-9F, 1e-3F, 0x1p-3F}
                                            : SizedTolerance{0x1p-16F, 1e-3F, 0x1p-2F};
  // Small values of f16 are 2^-24 apart, however small they all are.
  if (type == DType::f16) return {0x1p-24F, 1e-3F, 1e-2F};
  if (type == DType::bf16) return {0, 1e-2F, 4e-2F};
  return type == DType::f32 ? SizedTolerance{0, 1e-5F, 1e-4F} : SizedTolerance{0, 1e-12F, 1e-9F};
}

/// Harder values magnify honest rounding, and are there to find overflows and wrong first values.
SizedTolerance for_gross_errors(SizedTolerance usual) {
  constexpr float kGross = 1e-2F;
  return {usual.absolute, std::max({usual.of_typical_size, usual.absolute, kGross}),
          std::max(usual.relative, kGross), true};
}

/// An array that the op writes. The reference writes a copy of it, within `expected`.
struct Output {
  const Variable& array;
  Ref own;
  i64 count;
  Ref expected;
  Ref sizes;

  i64 bytes() const { return count * size_of(array.type); }
  DType compared_type() const { return array.is_fp8() ? DType::f32 : array.type; }

  /// Where a plan has these values as compared_type().
  Ref comparable(Ref values, Plan& plan) const {
    if (!array.is_fp8()) return values;
    const Ref widened = plan.reserve("widened", count * size_of(DType::f32));
    plan.add("widen", fp8_step(false, *array.format, widened, values, count));
    return widened;
  }
};

class CheckMaker {
 public:
  CheckMaker(const Manifest& manifest, const Problem& problem, const Config& config,
             FromCaller caller)
      : manifest_(manifest),
        caller_(caller),
        config_(config),
        planner_(manifest, problem, config),
        reference_(planner_.plan(manifest.reference ? *manifest.reference : manifest.steps)),
        operand_count_(static_cast<int>(std::ranges::count_if(
            manifest.variables, [](const Variable& each) { return each.operand.has_value(); }))) {
    for (const Variable& array : manifest.variables) {
      if (!array.operand || array.role == Role::in || array.role == Role::scalar) continue;
      const i64 count = planner_.elements(array);
      outputs_.push_back({array,
                          {*array.operand},
                          count,
                          set_aside(count * size_of(array.type)),
                          set_aside(kSizeCountsBytes)});
    }
  }

  /// Nothing if the input is no different from the typical one.
  std::optional<Check> make(Input input) const {
    Check check{.name = "against the reference", .expected_bytes = expected_bytes_};
    const std::vector<std::string> changed =
        add_test_data(check, manifest_, planner_, input, caller_.data);
    if (input != Input::typical && changed.empty()) return std::nullopt;
    const bool is_gross = input == Input::large_floats || input == Input::negative_floats ||
                          input == Input::wide_integers;
    if (is_known(input)) {
      for (const Output& output : outputs_)
        check.expected_uploads[output.expected.offset] = caller_.data->expected(output.own.operand);
      count_sizes(check.reference);
    } else {
      check.reference = reference_plan(false);
      if (!manifest_.reference) check.reference_config = config_;
    }
    for (const Output& output : outputs_) {
      check.measure.append(measure(output, output.own, is_gross), all_operands());
      if (output.array.holds_floats()) check.audits.push_back(nan_audit(output, input));
    }
    if (input == Input::typical) {
      for (const Output& output : outputs_) add_power_audits(check, output);
      return check;
    }
    check.name =
        fmt::format(R"(with {} in {}; if a kernel never gets those, give the array its "data")",
                    describe(input), fmt::join(changed, ", "));
    // Rounding can make a default that is right differ from the reference, but not on integers.
    const bool has_floats = input < Input::integers_below_extents;
    check.control = has_floats ? planner_.plan(manifest_.steps) : reference_;
    return check;
  }

 private:
  /// Whether the caller has said what is right.
  bool is_known(Input input) const { return input == Input::typical && caller_.has_expected; }

  Ref set_aside(i64 bytes) {
    const Ref start = Ref{operand_count_} + expected_bytes_;
    expected_bytes_ += round_up(bytes, Plan::kWorkspaceAlignment);
    return start;
  }

  /// The op's own, then `expected` and `score`.
  std::vector<Ref> all_operands() const {
    std::vector<Ref> refs(operand_count_ + 2);
    for (int index = 0; index < std::ssize(refs); ++index) refs[index] = {index};
    return refs;
  }

  Plan reference_plan(bool zeroes_outputs) const {
    Plan plan;
    std::vector<Ref> operands = all_operands();
    for (const Output& output : outputs_) {
      operands[output.own.operand] = output.expected;
      if (output.array.role == Role::inout) {
        plan.add("reference",
                 convert_step(output.expected, DType::u8, output.own, DType::u8, output.bytes()));
      } else if (zeroes_outputs) {
        plan.add("reference", clear_step(output.expected, ceil_div(output.bytes(), 4)));
      }
    }
    plan.append(reference_, operands);
    count_sizes(plan);
    return plan;
  }

  void count_sizes(Plan& plan) const {
    for (const Output& output : outputs_) {
      if (!output.array.holds_floats()) continue;
      const Ref values = output.comparable(output.expected, plan);
      add_size_counts(plan, output.sizes, values, output.compared_type(), output.count);
    }
  }

  /// Without `actual` it measures zeros.
  Plan measure(const Output& output, std::optional<Ref> actual, bool is_gross = false) const {
    SizedTolerance tolerance = tolerance_for(output.array, manifest_.tolerance);
    if (is_gross && output.array.holds_floats()) tolerance = for_gross_errors(tolerance);
    Plan plan;
    if (actual) actual = output.comparable(*actual, plan);
    const Ref expected = output.comparable(output.expected, plan);
    plan.add("measure", sized_compare_step(actual, output.compared_type(), expected, output.count,
                                           output.sizes, tolerance, {operand_count_ + 1}));
    return plan;
  }

  /// NaN is the one value that differs from itself.
  Audit nan_audit(const Output& output, Input input) const {
    const auto complaint = [&](std::string_view why) {
      return fmt::format("{}: the reference leaves NaN in {}, so nothing can be checked. {}",
                         output.array.where, output.array.name, why);
    };
    if (is_known(input))
      return {measure(output, output.expected), Audit::Wants::pass,
              complaint("Tune on arrays for which it has none")};
    const bool has_scratch = std::ranges::any_of(manifest_.variables, [](const Variable& each) {
      return !each.operand && each.role != Role::scalar;
    });
    Audit audit{
        measure(output, output.expected), Audit::Wants::pass,
        complaint(
            R"(An "out" array starts as NaN, and the kernel adds to one or leaves a part of it )"
            R"(unwritten. Give that array the role "inout", or cover it all)")};
    if (input != Input::typical) return audit;
    Plan from_zeros = reference_plan(true);
    from_zeros.append(audit.plan, all_operands());
    audit.causes.push_back(
        {std::move(from_zeros), Audit::Wants::pass,
         complaint(fmt::format(
             R"(Test values are standard normal, which may be outside what the kernel takes. Give its inputs their )"
             R"("data", such as {{"distribution": "uniform", "low": 0.5, "high": 2}}. It is also NaN if the kernel )"
             "reads past an array's size{}",
             has_scratch ? ", or reads scratch that no step has written" : ""))});
    return audit;
  }

  /// The check must tell the right result from zeros, and from what the array held before.
  void add_power_audits(Check& check, const Output& output) const {
    const Variable& array = output.array;
    // Beside a real result, a flag or a lock may well end as it began.
    const bool is_status = !array.holds_floats() && outputs_.size() > 1 &&
                           &output != &largest_output() &&
                           (output.count == 1 || array.role == Role::inout);
    if (array.may_be_trivial || is_status || output.count == 0) return;
    const auto add = [&](std::optional<Ref> decoy, std::string_view what, std::string_view remedy) {
      check.audits.push_back(
          {measure(output, decoy), Audit::Wants::fail,
           fmt::format(
               R"({}: a kernel that {} {} would pass the check, so a wrong config could win. {}{}. If {} is )"
               R"(meant to end so, add "may_be_trivial": true to it)",
               array.where, what, array.name, remedy,
               manifest_.tolerance && array.holds_floats() ? R"(, or tighten the "tolerance")" : "",
               array.name)});
    };
    add(std::nullopt, "writes only zeros to",
        R"(The reference's values are all zero or nearly so. Give the inputs "data" that makes them larger)");
    if (array.role == Role::inout || !array.holds_floats())
      add(output.own, "does nothing to",
          R"(The reference hardly changes it. Give the arrays "data" under which it does)");
  }

  const Output& largest_output() const {
    return *std::ranges::max_element(outputs_, {}, &Output::count);
  }

  const Manifest& manifest_;
  FromCaller caller_;
  const Config& config_;
  Planner planner_;
  Plan reference_;
  int operand_count_;
  i64 expected_bytes_ = 0;
  std::vector<Output> outputs_;
};

}  // namespace

std::vector<Check> make_checks(const Manifest& manifest, const Problem& problem,
                               const Config& default_config, FromCaller caller) {
  const CheckMaker maker(manifest, problem, default_config, caller);
  std::vector<Check> checks;
  Input previous = Input::typical;
  for (int index = 0; index <= static_cast<int>(Input::wide_integers); ++index) {
    const auto input = static_cast<Input>(index);
    std::optional<Check> check = maker.make(input);
    if (!check) continue;
    check->follows_previous = std::exchange(previous, input) >= Input::negative_integers;
    checks.push_back(std::move(*check));
  }
  return checks;
}

}  // namespace hone::manifest
