#include "cli/range_view.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "cache/range_json.hpp"
#include "cli/output.hpp"
#include "cli/stored.hpp"

namespace hone::cli {

double best_time_us(const RangeSample& sample) {
  return *sample.times_us[ranking_at(sample).front()];
}

std::optional<double> mean_speedup(const Range& range) {
  double sum = 0;
  int count = 0;
  for (const RangeSample& sample : range.samples) {
    if (!sample.times_us.front()) continue;
    sum += std::log(*sample.times_us.front() / best_time_us(sample));
    ++count;
  }
  return count > 0 ? std::optional(std::exp(sum / count)) : std::nullopt;
}

std::string member_name(const Range& range, std::size_t member) {
  if (member == 0) return "the default";
  const Config& config = range.members[member].config;
  const std::string changes = changes_from(range.members.front().config, config);
  return changes.empty() ? to_string(config) : changes;
}

Json range_json(const Range& range) {
  Json configs = Json::array();
  for (const Range::Member& member : range.members) configs.push_back(to_json(member.config));
  Json json = {{"op", range.key.op_name()},
               {"device", device_name(range.key)},
               {"shape", shape_json(range.key.shape)},
               {"configs", std::move(configs)},
               {"samples", samples_json(range)},
               {"tuned_at", range.tuned_at}};
  if (!range.manifest.empty()) json["manifest"] = range.manifest;
  return with_host_note(std::move(json));
}

void print_range(const Range& range) {
  std::vector<std::string> headings;
  for (const auto& [name, size] : range.samples.front().sizes) headings.push_back(name);
  headings.emplace_back("fastest");
  for (std::size_t member = 0; member < range.members.size(); ++member) {
    fmt::print("  config {}: {}\n", member, member_name(range, member));
    headings.push_back(fmt::format("config {} us", member));
  }
  Table table(headings);
  for (const RangeSample& sample : range.samples) {
    std::vector<std::string> row;
    for (const auto& [name, size] : sample.sizes) row.push_back(to_string(size));
    row.push_back(std::to_string(ranking_at(sample).front()));
    for (const std::optional<double> time : sample.times_us) row.push_back(format_us(time));
    table.add(std::move(row));
  }
  fmt::print("\n");
  table.print();
  fmt::print("\n");
}

}  // namespace hone::cli
