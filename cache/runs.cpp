#include <nlohmann/json.hpp>

#include "cache/cache.hpp"
#include "cache/rows.hpp"
#include "core/json.hpp"
#include "core/trial.hpp"

namespace hone {

RunId Cache::start_run(const ResultKey& key, const Provenance& provenance) {
  const std::lock_guard lock(mutex_);
  Database& database = for_writing();
  database.execute(
      "INSERT INTO runs (op, device, shape, sources, libraries) VALUES (?, ?, ?, ?, ?)", key.op,
      key.device, key.shape, provenance.sources, provenance.libraries);
  return database.last_row_id();
}

void Cache::finish_run(RunId run) {
  const std::lock_guard lock(mutex_);
  for_writing().execute("UPDATE runs SET finished = 1 WHERE id = ?", run);
}

std::optional<RunId> Cache::unfinished_run(const ResultKey& key, const Provenance& provenance) {
  return read([&](const Database& database) -> std::optional<RunId> {
    Statement row = database.query(
        "SELECT id, finished, sources, libraries FROM runs WHERE op = ? AND device = ? AND shape = "
        "? ORDER BY id DESC LIMIT 1",
        key.op, key.device, key.shape);
    if (!row.next() || row.integer(1) != 0 || Provenance{row.text(2), row.text(3)} != provenance)
      return std::nullopt;
    return row.integer(0);
  });
}

void Cache::store_trial(RunId run, int position, const Trial& trial) {
  const std::lock_guard lock(mutex_);
  for_writing().execute(
      "INSERT OR REPLACE INTO trials (run, position, config, status, stage, time_us, error, "
      "message, spread, stages_us, compile_seconds, resumed) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
      "?, ?)",
      run, position, config_to_json(trial.config), to_string(trial.status), trial.stage,
      trial.time_us, trial.error, trial.message, trial.spread, dump(Json(trial.stages_us)),
      std::optional(trial.compile_seconds), trial.is_resumed ? 1 : 0);
}

std::vector<Trial> Cache::trials(RunId run) {
  const auto to_trial = [](const Statement& row) {
    Trial trial{config_from_json(row.text(0)),
                parse_trial_status(row.text(1)),
                row.text(2),
                row.real(3),
                row.real(4),
                row.text(5),
                row.real(6),
                {},
                row.real(8).value_or(0),
                row.integer(9) != 0};
    for (const auto& [stage, value] : config_from_json(row.text(7))) {
      if (const auto* us = std::get_if<double>(&value)) trial.stages_us[stage] = *us;
    }
    return trial;
  };
  return read([&](const Database& database) {
    return read_rows(
        database.query("SELECT config, status, stage, time_us, error, message, spread, stages_us, "
                       "compile_seconds, resumed FROM trials WHERE run = ? ORDER BY position",
                       run),
        path_, to_trial);
  });
}

}  // namespace hone
