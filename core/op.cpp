#include "hone/op/op.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone {

Op::Op(std::string name, std::string summary, std::vector<Field> fields, std::vector<Suite> suites)
    : name_(std::move(name)),
      summary_(std::move(summary)),
      fields_(std::move(fields)),
      suites_(std::move(suites)) {
  if (fields_.size() > Problem::kMaxFields) {
    reject("{} has {} fields, and the limit is {}", name_, fields_.size(), Problem::kMaxFields);
  }
}

void Op::declare(Signature signature) {
  for (const OperandSpec& spec : signature.operands) {
    for (const std::string& name : spec.fields()) {
      if (std::ranges::count(fields_, name, &Field::name) == 0)
        reject("{}: {} depends on {}, which is not a field", name_, spec.name, quote(name));
    }
  }
  signature.op = this;
  signatures_.push_back(std::move(signature));
}

std::vector<Operand> Op::operands(const Problem& problem) const {
  const Config values = problem.values();
  for (const Signature& signature : signatures_) {
    if (!std::ranges::includes(values, signature.fixed)) continue;
    std::vector<Operand> all;
    for (const OperandSpec& spec : signature.operands)
      all.push_back(spec.for_problem(problem, values));
    return all;
  }
  reject("{} declares no operands for {}", name_, problem.to_string());
}

bool Op::has_suite(std::string_view name) const {
  return std::any_of(suites_.begin(), suites_.end(),
                     [&](const Suite& suite) { return equal_ignoring_case(suite.name, name); });
}

const Suite& Op::suite_named(std::string_view name) const {
  std::vector<std::string> names;
  for (const Suite& suite : suites_) {
    if (equal_ignoring_case(suite.name, name)) return suite;
    names.push_back(suite.name);
  }
  reject("{} has no suite {}. {}", name_, quote(name), suggest(name, names));
}

std::vector<Problem> Op::suite(std::string_view name) const {
  std::vector<Problem> problems;
  for (const std::string& shape : suite_named(name).shapes) {
    problems.push_back(Problem::parse(*this, shape));
  }
  return problems;
}

Op& OpRegistry::add(std::unique_ptr<Op> op) {
  for (const auto& other : ops_) {
    if (equal_ignoring_case(other->name(), op->name())) {
      reject("there is already an op named {}", quote(op->name()));
    }
  }
  return *ops_.emplace_back(std::move(op));
}

const Op* OpRegistry::find(std::string_view name) const {
  for (const auto& op : ops_) {
    if (op->name() == name) return op.get();
  }
  return nullptr;
}

const Op& OpRegistry::at(std::string_view name) const {
  for (const auto& op : ops_) {
    if (equal_ignoring_case(op->name(), name)) return *op;
  }
  std::vector<std::string> names;
  names.reserve(ops_.size());
  for (const auto& op : ops_) names.push_back(op->name());
  reject("unknown op {}. {}", quote(name), suggest(name, names));
}

}  // namespace hone
