#include "cache/upkeep.hpp"

#include "cache/schema.hpp"
#include "core/fail.hpp"

namespace hone {
namespace {

i64 number_from(const Database& database, std::string_view sql) {
  Statement row = database.query(sql);
  return row.next() ? row.integer(0) : 0;
}

i64 bytes_in_use(const Database& database) {
  return number_from(database,
                     "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, "
                     "pragma_freelist_count, pragma_page_size");
}

void remove_older(Database& database, Seconds age) {
  const std::string offset = fmt::format("-{:.0f} seconds", age.count());
  for (const char* old :
       {"results WHERE tuned_at", "binaries WHERE created_at", "misses WHERE last_seen",
        "runs WHERE id NOT IN (SELECT run FROM results WHERE run NOTNULL) AND started_at",
        "ranges WHERE tuned_at"}) {
    if (std::string_view(old).starts_with("ranges") && !has_ranges(database)) continue;
    database.execute(fmt::format("DELETE FROM {} < strftime('%Y-%m-%dT%H:%M:%SZ', 'now', ?)", old),
                     offset);
  }
}

void remove_orphans(Database& database) {
  database.execute_script(
      "DELETE FROM runs WHERE id NOT IN (SELECT run FROM results WHERE run NOTNULL) AND (finished "
      "OR id NOT IN (SELECT max(id) FROM runs GROUP BY op, shape, device));"
      "DELETE FROM trials WHERE run NOT IN (SELECT id FROM runs)");
}

void shrink(Database& database, i64 most_bytes) {
  for (const char* oldest : {"binaries WHERE rowid = (SELECT min(rowid) FROM binaries)",
                             "trials WHERE run = (SELECT min(run) FROM trials)"}) {
    do {
      if (bytes_in_use(database) <= most_bytes) return;
      database.execute(fmt::format("DELETE FROM {}", oldest));
    } while (database.changes() > 0);
  }
}

}  // namespace

Census take_census(Cache& cache) {
  return cache.read([](const Database& database) {
    const auto rows = [&](const char* table) {
      return number_from(database, fmt::format("SELECT count(*) FROM {}", table));
    };
    return Census{rows("results"),        rows("trials"),
                  rows("misses"),         rows("binaries"),
                  bytes_in_use(database), has_ranges(database) ? rows("ranges") : 0};
  });
}

std::vector<std::string> verify_cache(Cache& cache) {
  std::vector<std::string> faults;
  const auto expect_none = [&](i64 count, const char* what) {
    if (count > 0) faults.push_back(fmt::format("{} {}", count, what));
  };
  cache.read([&](Database& database) {
    // One snapshot, so that another process's writes do not look like faults.
    database.execute_script("BEGIN");
    const std::unique_ptr<Database, void (*)(Database*)> ending(
        &database, [](Database* open) { open->abandon(); });
    for (Statement rows = database.query("PRAGMA integrity_check(20)"); rows.next();) {
      if (rows.text(0) != "ok") faults.push_back(rows.text(0));
    }
    if (!faults.empty()) return;
    Census unread = take_census(cache);
    unread.results -= std::ssize(cache.results());
    unread.ranges -= std::ssize(cache.ranges());
    for (Statement runs = database.query("SELECT DISTINCT run FROM trials"); runs.next();)
      unread.trials -= std::ssize(cache.trials(runs.integer(0)));
    cache.for_each_binary([&](const StoredBinary&) { --unread.binaries; });
    expect_none(unread.results, "results cannot be read. Tune them again");
    expect_none(unread.ranges, "ranges cannot be read. Tune them again");
    expect_none(unread.trials, "trials cannot be read");
    expect_none(unread.binaries,
                "binaries fail their checksums. Each is rebuilt when it is needed");
    expect_none(number_from(database, "SELECT count(*) FROM pragma_foreign_key_check"),
                "rows name a run that is missing");
  });
  return faults;
}

Census prune_cache(Cache& cache, const Pruning& pruning) {
  struct DryRun {};
  Census left;
  cache.read([&](Database& database) {
    try {
      cache.transaction([&] {
        for (const ResultKey& key : pruning.results) cache.remove_result(key);
        for (const ResultKey& key : pruning.ranges) cache.remove_range(key);
        if (pruning.older_than) remove_older(database, *pruning.older_than);
        remove_orphans(database);
        if (pruning.most_bytes) shrink(database, *pruning.most_bytes);
        left = take_census(cache);
        if (pruning.is_dry_run) throw DryRun();
      });
    } catch (const DryRun&) {
      return;
    }
    database.execute_script("VACUUM");
    left.bytes = bytes_in_use(database);
  });
  return left;
}

}  // namespace hone
