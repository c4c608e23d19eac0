#include "cli/miss_ranges.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace hone::cli {
namespace {

bool can_vary(const Field& field) { return field.kind == Field::Kind::size && !field.is_minor; }

/// Nothing unless from one to ShapeRange::kMostAxes sizes vary.
std::optional<ShapeRange> range_around(const std::vector<Problem>& problems) {
  const Op& op = problems.front().op();
  Config shape = problems.front().values();
  std::vector<std::string> axes;
  for (const Field& field : op.fields()) {
    const auto size = [&](const Problem& problem) { return problem[field.name]; };
    const auto [least, most] = std::ranges::minmax(problems, {}, size);
    if (size(least) == size(most)) continue;
    const auto is_times = [&](const std::string& other, i64 factor) {
      return std::ranges::all_of(
          problems, [&](const Problem& each) { return size(each) == factor * each[other]; });
    };
    const auto equal =
        std::ranges::find_if(axes, [&](const std::string& axis) { return is_times(axis, 1); });
    if (!field.default_field.empty() && is_times(field.default_field, field.default_factor)) {
      shape.erase(field.name);
    } else if (equal != axes.end()) {
      shape[field.name] = *equal;
    } else {
      shape[axes.emplace_back(field.name)] = fmt::format("{}..{}", size(least), size(most));
    }
  }
  if (axes.empty() || axes.size() > ShapeRange::kMostAxes) return std::nullopt;
  return ShapeRange(op, shape);
}

}  // namespace

std::vector<Job> gathered_into_ranges(const std::vector<Job>& jobs) {
  std::map<std::string, std::size_t> known;
  std::vector<std::vector<Job>> groups;
  for (const Job& job : jobs) {
    const Problem& problem = std::get<Problem>(job.shape);
    std::string family = problem.op().key() + job.kind;
    for (const Field& field : problem.op().fields()) {
      const bool follows =
          !field.default_field.empty() && field.kind == Field::Kind::size &&
          problem[field.name] == field.default_factor * problem[field.default_field];
      family += can_vary(field) || follows ? "," : fmt::format(",{}", problem[field.name]);
    }
    const auto [entry, is_new] = known.try_emplace(family, groups.size());
    (is_new ? groups.emplace_back() : groups[entry->second]).push_back(job);
  }
  std::vector<Job> gathered;
  for (const std::vector<Job>& group : groups) {
    std::vector<Problem> problems;
    std::ranges::transform(group, std::back_inserter(problems), &Job::example);
    if (std::optional<ShapeRange> range = range_around(problems)) {
      gathered.push_back({std::move(*range), group.front().kind});
    } else {
      gathered.insert(gathered.end(), group.begin(), group.end());
    }
  }
  return gathered;
}

}  // namespace hone::cli
