#include "cache/range_json.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cache/coverage_json.hpp"
#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/shape_range.hpp"
#include "core/text.hpp"

namespace hone {
namespace {

Range::Member read_member(const Json& json) try {
  Range::Member member{to_config(json.at("config")),
                       shape_text(json.at("shape")),
                       {json.at("sources"), json.at("libraries")},
                       json.value("code", "")};
  if (json.contains("coverage")) member.coverage = to_coverage(json["coverage"]);
  return member;
} catch (const Json::exception&) {
  reject(R"(each of its "configs" must have "config", "shape", "sources" and "libraries")");
}

RangeSample read_sample(const Json& json, const Config& varied, std::size_t members) {
  if (!json.contains("sizes") || !json.contains("times_us") || !json["times_us"].is_array() ||
      json["times_us"].size() != members)
    reject(R"(each of its "samples" must have "sizes", and "times_us" with one for each config)");
  RangeSample sample{to_config(json["sizes"]), {}};
  const auto fits = [](const auto& size, const auto& axis) {
    return size.first == axis.first && std::holds_alternative<i64>(size.second);
  };
  if (!std::ranges::equal(sample.sizes, varied, fits))
    reject("a sample must have an integer for each of {}, but has {}", to_string(varied),
           quote(to_string(sample.sizes)));
  for (const Json& time : json["times_us"]) {
    if (!time.is_null() && !(time.is_number() && time > 0))
      reject("a sample's time must be null or a number above 0, but is {}", quote(dump(time)));
    sample.times_us.push_back(time.is_null() ? std::nullopt : std::optional(time.get<double>()));
  }
  if (ranking_at(sample).empty()) reject("the sample {} has no time", to_string(sample.sizes));
  return sample;
}

}  // namespace

Json members_json(const Range& range) {
  Json listed = Json::array();
  for (const Range::Member& member : range.members) {
    Json json = {{"config", to_json(member.config)},
                 {"shape", shape_json(member.shape)},
                 {"sources", member.provenance.sources},
                 {"libraries", member.provenance.libraries}};
    if (member.coverage) json["coverage"] = to_json(*member.coverage);
    if (!member.code.empty()) json["code"] = member.code;
    listed.push_back(std::move(json));
  }
  return listed;
}

Json samples_json(const Range& range) {
  Json listed = Json::array();
  for (const RangeSample& sample : range.samples) {
    Json times = Json::array();
    for (const std::optional<double> time : sample.times_us) times.push_back(or_null(time));
    listed.push_back({{"sizes", to_json(sample.sizes)}, {"times_us", std::move(times)}});
  }
  return listed;
}

void read_members_and_samples(Range& range, const Json& members, const Json& samples) {
  Config varied = parse_assignments(range.key.shape);
  std::erase_if(varied, [](const auto& entry) { return !ShapeRange::is_range({entry}); });
  if (varied.empty()) reject("its shape has no range, such as 64..4096");
  if (!members.is_array() || members.empty() || !samples.is_array() || samples.empty())
    reject(R"(its "configs" and "samples" must be lists that are not empty)");
  for (const Json& member : members) range.members.push_back(read_member(member));
  for (const Json& sample : samples)
    range.samples.push_back(read_sample(sample, varied, members.size()));
}

Json shape_json(std::string_view shape) {
  Json json = Json::object();
  for (const std::string_view field : split(shape, ',')) {
    const std::size_t equals = field.find('=');
    if (!field.empty())
      json[std::string(field.substr(0, equals))] = to_json(parse_value(field.substr(equals + 1)));
  }
  return json;
}

std::string shape_text(const Json& shape) {
  const Config values = to_config(shape);
  std::string joined;
  for (const auto& field : shape.items()) {
    joined += fmt::format("{}{}={}", joined.empty() ? "" : ",", field.key(),
                          to_string(values.at(field.key())));
  }
  if (parse_assignments(joined) != values) reject("its shape has a value that no field can have");
  return joined;
}

}  // namespace hone
