#include <algorithm>
#include <nlohmann/json.hpp>

#include "cache/cache.hpp"
#include "cache/coverage_json.hpp"
#include "cache/locality.hpp"
#include "cache/rows.hpp"
#include "cache/schema.hpp"
#include "core/fail.hpp"
#include "core/json.hpp"

namespace hone {
namespace {

std::vector<Config> configs_from_json(std::string_view text) {
  const Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_array()) reject("its runners-up are not a list");
  std::vector<Config> configs;
  for (const Json& config : json) configs.push_back(to_config(config));
  return configs;
}

std::optional<Coverage> coverage_from_json(std::string_view text) {
  if (text.empty()) return std::nullopt;
  return to_coverage(Json::parse(text, nullptr, /*allow_exceptions=*/false));
}

template <class... Values>
std::vector<Result> select_results(const Database& database, std::string_view condition,
                                   const Values&... values) {
  const std::string sql = fmt::format(
      "SELECT op, device, shape, config, time_us, default_time_us, sources, libraries, run, "
      "floor_us, runners_up, manifest, tuned_at, {}, {} FROM results WHERE {}",
      added_column(database, "coverage"), added_column(database, "code"), condition);
  return read_rows(database.query(sql, values...), database.path(), [](const Statement& row) {
    return Result{{row.text(0), row.text(1), row.text(2)},
                  config_from_json(row.text(3)),
                  row.real(4).value_or(0),
                  row.real(5),
                  {row.text(6), row.text(7)},
                  row.integer(8),
                  row.real(9),
                  configs_from_json(row.text(10)),
                  row.text(11),
                  row.text(12),
                  coverage_from_json(row.text(13)),
                  row.text(14)};
  });
}

}  // namespace

std::optional<Result> Cache::result(const ResultKey& key) {
  std::vector<Result> found = read([&](const Database& database) {
    return select_results(database, "op = ? AND device = ? AND shape = ?", key.op, key.device,
                          key.shape);
  });
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

std::vector<Result> Cache::results(const std::string& op, const std::string& device) {
  return read([&](const Database& database) {
    return select_results(
        database, "?1 IN ('', op) AND ?2 IN ('', device) ORDER BY op, device, shape", op, device);
  });
}

std::vector<Result> Cache::results_on_any_device(const ResultKey& key) {
  return read([&](const Database& database) {
    return select_results(database, "op = ? AND shape = ? ORDER BY tuned_at DESC", key.op,
                          key.shape);
  });
}

std::vector<std::string> Cache::earlier_keys(const std::string& op, const std::string& manifest) {
  if (manifest.empty()) return {};
  std::vector<std::string> keys = read([&](const Database& database) {
    return read_rows(database.query("SELECT op FROM results WHERE manifest = ? AND manifest != '' "
                                    "AND op != ? GROUP BY op ORDER BY max(tuned_at) DESC LIMIT 8",
                                    manifest, op),
                     path_, [](const Statement& row) { return row.text(0); });
  });
  std::erase_if(keys, [&](const std::string& key) {
    return ResultKey{key}.op_name() != ResultKey{op}.op_name();
  });
  return keys;
}

std::vector<std::string> Cache::devices_with_results(const std::string& op) {
  return read([&](const Database& database) {
    std::vector<std::string> devices;
    // One seek for each, where DISTINCT would read the whole index.
    while (true) {
      Statement next = database.query(
          "SELECT device FROM results WHERE op = ? AND device > ? ORDER BY device LIMIT 1", op,
          devices.empty() ? "" : devices.back());
      if (!next.next()) break;
      devices.push_back(next.text(0));
    }
    if (!has_ranges(database)) return devices;
    for (Statement rows = database.query("SELECT DISTINCT device FROM ranges WHERE op = ?", op);
         rows.next();) {
      if (std::find(devices.begin(), devices.end(), rows.text(0)) == devices.end())
        devices.push_back(rows.text(0));
    }
    return devices;
  });
}

std::vector<ResultKey> Cache::one_key_of_each_op() {
  return read([&](const Database& database) {
    std::string sql =
        "SELECT op, device, shape FROM results GROUP BY op UNION "
        "SELECT op, device, shape FROM misses GROUP BY op";
    if (has_ranges(database)) sql += " UNION SELECT op, device, shape FROM ranges GROUP BY op";
    return read_rows(database.query(sql), path_, [](const Statement& row) {
      return ResultKey{row.text(0), row.text(1), row.text(2)};
    });
  });
}

void Cache::store_result(const Result& result) {
  const ResultKey& key = result.key;
  const Locality locality(key.shape);
  Json runners_up = Json::array();
  for (const Config& config : result.runners_up) runners_up.push_back(to_json(config));
  transaction([&] {
    upgrade_schema(*database_);
    database_->execute(
        "INSERT OR REPLACE INTO results (op, device, shape, config, time_us, default_time_us, "
        "sources, libraries, run, floor_us, runners_up, manifest, family, scale, tuned_at, "
        "coverage, code) VALUES (?, ?, ?, ?, ?, ?, ?, ?, nullif(?, 0), ?, ?, ?, ?, ?, "
        "coalesce(nullif(?, ''), strftime('%Y-%m-%dT%H:%M:%SZ', 'now')), nullif(?, ''), ?)",
        key.op, key.device, key.shape, config_to_json(result.config), std::optional(result.time_us),
        result.default_time_us, result.provenance.sources, result.provenance.libraries, result.run,
        result.roofline_us, dump(runners_up), result.manifest, locality.family,
        std::optional(locality.scale), result.tuned_at,
        result.coverage ? dump(to_json(*result.coverage)) : "", result.code);
    database_->execute(
        "DELETE FROM misses WHERE (op = ? OR manifest = nullif(?, '')) AND device = ? AND shape = "
        "?",
        key.op, result.manifest, key.device, key.shape);
  });
}

void Cache::remove_result(const ResultKey& key) {
  transaction([&] {
    database_->execute("DELETE FROM results WHERE op = ? AND device = ? AND shape = ?", key.op,
                       key.device, key.shape);
  });
}

void Cache::add_misses(const std::vector<Miss>& misses) {
  constexpr int kMostKept = 10'000;
  transaction([&] {
    for (const Miss& miss : misses) {
      database_->execute(
          "INSERT INTO misses (op, device, shape, manifest, calls) VALUES (?, ?, ?, ?, ?) ON "
          "CONFLICT (device, shape, op) DO UPDATE SET calls = calls + excluded.calls, manifest = "
          "excluded.manifest, last_seen = excluded.last_seen",
          miss.key.op, miss.key.device, miss.key.shape, miss.manifest, miss.calls);
    }
    database_->execute(
        "DELETE FROM misses WHERE rowid IN (SELECT rowid FROM misses ORDER BY calls DESC, "
        "last_seen DESC LIMIT -1 OFFSET ?)",
        kMostKept);
  });
}

void Cache::remove_miss(const ResultKey& key) {
  transaction([&] {
    database_->execute("DELETE FROM misses WHERE op = ? AND device = ? AND shape = ?", key.op,
                       key.device, key.shape);
  });
}

std::vector<Miss> Cache::misses() {
  return read([&](const Database& database) {
    return read_rows(
        database.query("SELECT op, device, shape, manifest, calls, last_seen FROM misses ORDER BY "
                       "calls DESC, op, device, shape"),
        path_, [](const Statement& row) {
          return Miss{
              {row.text(0), row.text(1), row.text(2)}, row.text(3), row.integer(4), row.text(5)};
        });
  });
}

}  // namespace hone
