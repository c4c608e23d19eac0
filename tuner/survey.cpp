#include "tuner/survey.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include "core/problem_with_scalars.hpp"
#include "core/scalars.hpp"
#include "runtime/log.hpp"
#include "runtime/selection.hpp"
#include "system/deadline.hpp"

namespace hone {
namespace {

// The integers of a manifest's test data may index anything this long.
constexpr i64 kLeastIndexed = 4;
constexpr i64 kSnappingSteps = 2048;
constexpr int kJointProbes = 8;

struct Place {
  Config shape;
  Config scalars;  ///< Only those that are not at their samples.
};

/// One direction of one field or scalar.
struct Side {
  std::string name;
  std::optional<DType> scalar;  ///< Its type, unless it is a field.
  int direction;
  std::vector<Value> targets;  ///< Still to try, the nearest last.
  std::vector<Value> passed;   ///< The tuned value, then outward.
  Seconds last_took{0};

  bool is_real() const { return scalar && is_floating(*scalar); }
  bool is_beyond(const Value& value) const {
    return direction * number_of(value) > direction * number_of(passed.back());
  }
};

/// Three neighbours in a row, since a missing tail often depends on the remainder; a power of two,
/// which other configs' constraints favour; and then odd values, each about twice as far.
std::vector<Value> integer_targets(i64 value, int direction, i64 least) {
  const i64 size = std::max<i64>(std::abs(value), 1);
  const auto aligned = static_cast<i64>(std::bit_floor(static_cast<std::uint64_t>(size)));
  std::vector<Value> targets = {value + direction, value + 2 * direction, value + 3 * direction};
  if (direction > 0) {
    targets.insert(targets.end(), {(value + size * 3 / 8) | 1, 2 * aligned});
    for (const i64 times : {1, 3, 7, 15}) targets.emplace_back(value + times * size + times + 4);
    return targets;
  }
  targets.insert(targets.end(),
                 {(value - size * 3 / 8) | 1, aligned == value ? aligned / 2 : aligned});
  for (i64 smaller = value / 2 - 1; smaller > least + 2; smaller = smaller / 4 - 1)
    targets.emplace_back(smaller | 1);
  targets.insert(targets.end(), {least + 2, least + 1, least});
  std::erase_if(targets, [&](const Value& target) { return std::get<i64>(target) < least; });
  return targets;
}

std::vector<Value> real_targets(DType type, double value) {
  const double far = 16 * std::max(std::abs(value), 1.0);
  std::vector<Value> targets;
  for (const double target :
       {0.0, 1.0, -1.0, far, -far, 0.37 * value, 1.13 * value, 2.7 * value, -value})
    targets.push_back(value_of(type, Argument::scalar(*bits_as(type, target))));
  std::erase_if(targets,
                [](const Value& target) { return !std::isfinite(std::get<double>(target)); });
  return targets;
}

class Survey {
 public:
  Survey(const Problem& problem, const Config& winner, const DeviceInfo& device,
         const VerifyAt& verify)
      : problem_(problem),
        winner_(winner),
        device_(device),
        verify_(verify),
        home_{problem.values()},
        most_bytes_(operand_bytes(problem)) {
    const std::vector<Operand> operands = problem.op().operands(problem);
    const bool has_integers = std::ranges::any_of(operands, [](const Operand& each) {
      return each.role != Role::scalar && each.role != Role::out && !is_floating(each.type);
    });
    for (const Field& field : problem.op().fields()) {
      if (field.kind == Field::Kind::size && !field.is_ignored)
        add_sides(field.name, {}, problem[field.name],
                  std::max(field.min, has_integers ? kLeastIndexed : 1));
    }
    for (const Operand& operand : operands) {
      // A scalar that follows from the shape moves with it, and means something else on its own.
      if (operand.role == Role::scalar && !operand.follows_shape)
        add_sides(operand.name, operand.type, value_of(operand.type, operand.sample), 0);
    }
  }

  Coverage run(Seconds time) && {
    const Clock::time_point start = Clock::now();
    for (bool has_moved = true; std::exchange(has_moved, false);) {
      for (Side& side : sides_) {
        // The next step may be twice as far in every sense, and the joint probes are still to come.
        if (side.targets.empty() || elapsed_since(start) + 4 * side.last_took > time * 3 / 4)
          continue;
        advance(side);
        has_moved = true;
      }
    }
    std::erase_if(sides_, [](const Side& side) { return side.passed.size() == 1; });
    Coverage coverage = own_coverage(problem_);
    if (!passes_jointly()) return coverage;
    coverage.most_bytes = most_bytes_;
    for (const Side& side : sides_) {
      const auto tuned = static_cast<double>(number_of(side.passed.front()));
      auto& interval = (side.scalar ? coverage.scalars : coverage.fields)
                           .try_emplace(side.name, Coverage::Interval{tuned, tuned})
                           .first->second;
      (side.direction > 0 ? interval.high : interval.low) =
          static_cast<double>(number_of(side.passed.back()));
    }
    return coverage;
  }

 private:
  void add_sides(const std::string& name, std::optional<DType> scalar, const Value& value,
                 i64 least) {
    const auto* whole = std::get_if<i64>(&value);
    // An interval's ends are doubles, which must hold them exactly.
    if (!(scalar && is_floating(*scalar)) &&
        (whole == nullptr || std::abs(number_of(value)) > 0x1p48))
      return;
    for (const int direction : {-1, 1}) {
      Side& side = sides_.emplace_back(Side{name, scalar, direction, {}, {value}});
      side.targets = whole != nullptr
                         ? integer_targets(*whole, direction, *whole < 0 ? 16 * *whole : least)
                         : real_targets(*scalar, std::get<double>(value));
      std::erase_if(side.targets, [&](const Value& target) { return !side.is_beyond(target); });
      std::ranges::sort(side.targets, {},
                        [&](const Value& target) { return -direction * number_of(target); });
      side.targets.erase(std::unique(side.targets.begin(), side.targets.end()), side.targets.end());
    }
  }

  static Place moved(Place place, const Side& side, const Value& value) {
    (side.scalar ? place.scalars : place.shape)[side.name] = value;
    return place;
  }

  /// The problem at a place, and the config that dispatch would lend it. Nothing if it would not.
  std::optional<std::pair<Problem, Config>> lent_at(const Place& place) const try {
    const Op& op = problem_.op();
    const Problem problem = Problem::parse(op, to_string(place.shape));
    Config config = problem == problem_ ? winner_
                                        : borrow(op.space(problem, device_),
                                                 op.default_config(problem, device_), winner_);
    if (!ProblemWithScalars(problem, place.scalars).space(device_).contains(config))
      return std::nullopt;
    return std::pair(problem, std::move(config));
  } catch (const Error&) {
    return std::nullopt;
  }

  /// The target, or a value near it that the constraints allow.
  std::optional<Value> snapped(const Side& side, const Value& target) const {
    const auto is_allowed = [&](const Value& value) {
      return side.is_beyond(value) &&
             (side.scalar ? bits_as(*side.scalar, number_of(value)).has_value()
                          : number_of(value) > 0) &&
             lent_at(moved(home_, side, value));
    };
    if (side.is_real()) return is_allowed(target) ? std::optional(target) : std::nullopt;
    const i64 tuned = std::get<i64>(side.passed.front());
    const i64 from = side.is_beyond(target) ? std::get<i64>(target)
                                            : std::get<i64>(side.passed.back()) + side.direction;
    const auto outward = [&](i64 multiple) {
      return side.direction > 0 ? round_up(from, multiple) : from / multiple * multiple;
    };
    for (i64 step = 0; step < kSnappingSteps && (tuned < 0 || from + side.direction * step >= 0);
         ++step) {
      if (is_allowed(from + side.direction * step)) return from + side.direction * step;
    }
    for (i64 multiple = kSnappingSteps; multiple <= tuned; multiple *= 2) {
      if (is_allowed(outward(multiple))) return outward(multiple);
    }
    return tuned > 0 && is_allowed(outward(tuned)) ? std::optional(outward(tuned)) : std::nullopt;
  }

  /// Nothing if it cannot be tried.
  std::optional<bool> passes_at(const Place& place, i64 byte_limit) {
    const auto lent = lent_at(place);
    if (!lent || operand_bytes(lent->first) > byte_limit) return std::nullopt;
    const std::optional<Verdict> verdict = verify_(lent->first, place.scalars, lent->second);
    if (!verdict) return std::nullopt;
    log_decision("at {} {} the winner {}", to_string(place.shape), to_string(place.scalars),
                 verdict->passed() ? "passes" : "fails: " + verdict->problem);
    if (verdict->passed()) most_bytes_ = std::max(most_bytes_, operand_bytes(lent->first));
    return verdict->passed();
  }

  void advance(Side& side) {
    const i64 byte_limit = std::max(2 * operand_bytes(problem_),
                                    device_.is_host ? i64{4} << 20 : device_.memory_bytes / 16);
    const std::optional<Value> value = snapped(side, side.targets.back());
    side.targets.pop_back();
    const Clock::time_point began = Clock::now();
    const std::optional<bool> passes =
        value ? passes_at(moved(home_, side, *value), byte_limit) : std::nullopt;
    side.last_took = elapsed_since(began);
    if (passes == true) return side.passed.push_back(*value);
    side.targets.clear();
    // The integers in between may fail too, and those that passed may have been lucky.
    if (passes == false && !side.is_real()) side.passed.resize(1);
  }

  /// The first probe has every size at its least, and the others draw from the values that passed.
  bool passes_jointly() {
    const auto is_other = [&](const Side& side) {
      return side.name != sides_.front().name || side.scalar != sides_.front().scalar;
    };
    if (std::ranges::none_of(sides_, is_other)) return true;
    std::mt19937 random;
    int passed = 0;
    for (int attempt = 0; attempt < 8 * kJointProbes && passed < kJointProbes; ++attempt) {
      Place place = home_;
      std::shuffle(sides_.begin(), sides_.end(), random);
      for (const Side& side : sides_) {
        if (attempt == 0 && (side.scalar || side.direction > 0)) continue;
        // Nearer values are likelier, as far ones in several sizes at once make too large a
        // problem.
        const std::size_t count = side.passed.size() - 1;
        place = moved(
            std::move(place), side,
            side.passed[attempt == 0 ? count : 1 + std::min(random() % count, random() % count)]);
      }
      const std::optional<bool> passes = passes_at(place, most_bytes_);
      if (passes == false) return false;
      passed += passes ? 1 : 0;
    }
    return passed > 0;
  }

  const Problem& problem_;
  const Config& winner_;
  const DeviceInfo& device_;
  const VerifyAt& verify_;
  Place home_;
  i64 most_bytes_;
  std::vector<Side> sides_;
};

}  // namespace

Coverage own_coverage(const Problem& problem) {
  constexpr long double kLargest = std::numeric_limits<double>::max();
  Coverage coverage;
  for (const Operand& operand : problem.op().operands(problem)) {
    if (!operand.has_callers_sample) continue;
    const auto value = static_cast<double>(
        std::clamp(number_of(value_of(operand.type, operand.sample)), -kLargest, kLargest));
    coverage.scalars[operand.name] = {value, value};
  }
  return coverage;
}

Coverage survey(const Problem& problem, const Config& winner, const DeviceInfo& device,
                const VerifyAt& verify, Seconds time) {
  return Survey(problem, winner, device, verify).run(time);
}

}  // namespace hone
