#include "cache/schema.hpp"

#include "core/fail.hpp"

namespace hone {
namespace {

constexpr int kApplicationId = 0x686F6E65;  // "hone"

// docs/cache.md explains each column. The journal stays SQLite's default, since WAL works neither
// on network file systems nor in a read-only folder.
constexpr const char* kVersion1 = R"sql(
CREATE TABLE runs (
  id INTEGER PRIMARY KEY,
  op TEXT NOT NULL,
  device TEXT NOT NULL,
  shape TEXT NOT NULL,
  sources TEXT NOT NULL,
  libraries TEXT NOT NULL,
  finished INTEGER NOT NULL DEFAULT 0,
  started_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now'))
);
CREATE INDEX runs_by_problem ON runs (op, shape, device);
CREATE TABLE trials (
  run INTEGER NOT NULL REFERENCES runs,
  position INTEGER NOT NULL,
  config TEXT NOT NULL,
  stage TEXT NOT NULL,
  status TEXT NOT NULL,
  time_us REAL,
  spread REAL,
  stages_us TEXT NOT NULL,
  error REAL,
  compile_seconds REAL NOT NULL,
  resumed INTEGER NOT NULL,
  message TEXT NOT NULL,
  PRIMARY KEY (run, position)
);
CREATE TABLE results (
  op TEXT NOT NULL,
  device TEXT NOT NULL,
  shape TEXT NOT NULL,
  config TEXT NOT NULL,
  time_us REAL NOT NULL,
  default_time_us REAL,
  floor_us REAL,
  runners_up TEXT NOT NULL DEFAULT '[]',
  sources TEXT NOT NULL,
  libraries TEXT NOT NULL,
  manifest TEXT NOT NULL DEFAULT '',
  run INTEGER REFERENCES runs,
  family TEXT NOT NULL DEFAULT '',
  scale REAL NOT NULL DEFAULT 0,
  tuned_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now')),
  PRIMARY KEY (op, shape, device)
);
CREATE INDEX results_by_scale ON results (op, device, family, scale, shape);
CREATE INDEX results_by_manifest ON results (manifest, op, tuned_at) WHERE manifest != '';
CREATE TABLE misses (
  op TEXT NOT NULL,
  device TEXT NOT NULL,
  shape TEXT NOT NULL,
  manifest TEXT NOT NULL,
  calls INTEGER NOT NULL,
  last_seen TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now')),
  PRIMARY KEY (device, shape, op)
);
CREATE TABLE binaries (
  key TEXT NOT NULL,
  compiler TEXT NOT NULL,
  symbol TEXT NOT NULL,
  registers INTEGER NOT NULL,
  spill_bytes INTEGER NOT NULL,
  stack_bytes INTEGER NOT NULL,
  static_shared_bytes INTEGER NOT NULL,
  created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now')),
  checksum TEXT NOT NULL,
  image BLOB NOT NULL,
  PRIMARY KEY (key, compiler)
);
)sql";

constexpr const char* kVersion2 = R"sql(
ALTER TABLE results ADD COLUMN coverage TEXT;
ALTER TABLE results ADD COLUMN code TEXT NOT NULL DEFAULT '';
ALTER TABLE binaries ADD COLUMN launch_bound INTEGER NOT NULL DEFAULT 0;
ALTER TABLE binaries ADD COLUMN variables TEXT NOT NULL DEFAULT '';
PRAGMA user_version = 2;
)sql";

constexpr const char* kVersion3 = R"sql(
CREATE TABLE ranges (
  op TEXT NOT NULL,
  device TEXT NOT NULL,
  shape TEXT NOT NULL,
  configs TEXT NOT NULL,
  samples TEXT NOT NULL,
  manifest TEXT NOT NULL,
  tuned_at TEXT NOT NULL,
  PRIMARY KEY (op, device, shape)
);
PRAGMA user_version = 3;
)sql";

i64 schema_version(const Database& database) {
  Statement row = database.query("PRAGMA user_version");
  return row.next() ? row.integer(0) : 0;
}

}  // namespace

bool has_schema(const Database& database) {
  // One statement, so that it cannot see half of another process's create_schema().
  Statement header = database.query(
      "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
      "FROM pragma_application_id, pragma_user_version");
  header.next();
  const i64 application = header.integer(0);
  const i64 version = header.integer(1);
  if (application == 0 && version == 0 && header.integer(2) == 0) return false;

  const std::string path = database.path().string();
  if (application != kApplicationId) {
    fail(ErrorKind::cache,
         "{} is a database, but not a hone cache. It was left as it is. Name another with --cache "
         "or HONE_CACHE",
         path);
  }
  if (version > kSchemaVersion) {
    fail(ErrorKind::cache,
         "the cache {} is from a newer hone (schema version {}; this one reads up to {}). It was "
         "left as it is. Upgrade hone, or name another with --cache or HONE_CACHE",
         path, version, kSchemaVersion);
  }
  return true;
}

void create_schema(Database& database) {
  database.transaction([&] {
    if (has_schema(database)) return;
    database.execute_script(kVersion1);
    database.execute(fmt::format("PRAGMA application_id = {}", kApplicationId));
    upgrade_schema(database);
  });
}

void upgrade_schema(Database& database) {
  if (schema_version(database) < 2) database.execute_script(kVersion2);
  if (schema_version(database) < 3) database.execute_script(kVersion3);
}

bool has_ranges(const Database& database) { return schema_version(database) >= 3; }

std::string_view added_column(const Database& database, std::string_view name) {
  return schema_version(database) < 2 ? "NULL" : name;
}

}  // namespace hone
