#include "cache/range.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cache/cache.hpp"
#include "cache/range_json.hpp"
#include "cache/rows.hpp"
#include "cache/schema.hpp"

namespace hone {
namespace {

template <class... Values>
std::vector<Range> select_ranges(const Database& database, std::string_view condition,
                                 const Values&... values) {
  if (!has_ranges(database)) return {};
  const std::string sql = fmt::format(
      "SELECT op, device, shape, manifest, tuned_at, configs, samples FROM ranges WHERE {} "
      "ORDER BY op, device, shape",
      condition);
  return read_rows(database.query(sql, values...), database.path(), [](const Statement& row) {
    Range range{{row.text(0), row.text(1), row.text(2)}, {}, {}, row.text(3), row.text(4)};
    read_members_and_samples(range, Json::parse(row.text(5), nullptr, /*allow_exceptions=*/false),
                             Json::parse(row.text(6), nullptr, /*allow_exceptions=*/false));
    return range;
  });
}

}  // namespace

Result Range::result_of(std::size_t member) const {
  const Member& its = members.at(member);
  return {.key = {key.op, key.device, its.shape},
          .config = its.config,
          .provenance = its.provenance,
          .manifest = manifest,
          .tuned_at = tuned_at,
          .coverage = its.coverage,
          .code = its.code};
}

std::vector<std::size_t> ranking_at(const RangeSample& sample) {
  std::vector<std::size_t> members;
  for (std::size_t member = 0; member < sample.times_us.size(); ++member) {
    if (sample.times_us[member]) members.push_back(member);
  }
  std::ranges::stable_sort(members, {},
                           [&](std::size_t member) { return *sample.times_us[member]; });
  return members;
}

std::vector<Range> Cache::ranges() {
  return read([&](const Database& database) { return select_ranges(database, "TRUE"); });
}

std::vector<Range> Cache::ranges(const std::string& op, const std::string& device) {
  return read([&](const Database& database) {
    return select_ranges(database, "op = ? AND device = ?", op, device);
  });
}

std::optional<Range> Cache::range(const ResultKey& key) {
  std::vector<Range> found = read([&](const Database& database) {
    return select_ranges(database, "op = ? AND device = ? AND shape = ?", key.op, key.device,
                         key.shape);
  });
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

void Cache::store_range(const Range& range) {
  transaction([&] {
    upgrade_schema(*database_);
    database_->execute(
        "INSERT OR REPLACE INTO ranges (op, device, shape, configs, samples, manifest, tuned_at) "
        "VALUES (?, ?, ?, ?, ?, ?, coalesce(nullif(?, ''), strftime('%Y-%m-%dT%H:%M:%SZ', 'now')))",
        range.key.op, range.key.device, range.key.shape, dump(members_json(range)),
        dump(samples_json(range)), range.manifest, range.tuned_at);
  });
}

void Cache::remove_range(const ResultKey& key) {
  transaction([&] {
    if (has_ranges(*database_))
      database_->execute("DELETE FROM ranges WHERE op = ? AND device = ? AND shape = ?", key.op,
                         key.device, key.shape);
  });
}

}  // namespace hone
