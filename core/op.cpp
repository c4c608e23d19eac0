#include "hone/op/op.hpp"

#include <functional>
#include <numeric>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace hone {

i64 Operand::bytes() const {
  if (role == Role::scalar) return 0;
  return std::accumulate(extents.begin(), extents.end(), i64{size_of(type)}, std::multiplies());
}

Op::Op(std::string name, std::string summary, std::vector<Field> fields, std::vector<Suite> suites)
    : name_(std::move(name)),
      summary_(std::move(summary)),
      fields_(std::move(fields)),
      suites_(std::move(suites)) {
  if (fields_.size() > Problem::kMaxFields) {
    reject("{} has {} fields, and the limit is {}", name_, fields_.size(), Problem::kMaxFields);
  }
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
