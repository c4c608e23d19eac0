#include <fmt/ranges.h>

#include "cache/cache.hpp"
#include "cache/schema.hpp"
#include "core/hash.hpp"
#include "core/text.hpp"

namespace hone {
namespace {

std::string select_binaries(const Database& database) {
  return fmt::format(
      "SELECT key, compiler, image, checksum, symbol, registers, spill_bytes, stack_bytes, "
      "static_shared_bytes, {}, {} FROM binaries ",
      added_column(database, "launch_bound"), added_column(database, "variables"));
}

std::optional<StoredBinary> sound_binary(const Statement& row) {
  const auto count = [&](int column) { return static_cast<int>(row.integer(column)); };
  StoredBinary stored{
      row.text(0),
      row.text(1),
      {row.text(2), {count(5), count(6), count(7), count(8), count(9)}, row.text(4)}};
  const std::string variables = row.text(10);
  for (const std::string_view name : split(variables, ' ')) {
    if (!name.empty()) stored.binary.variables.emplace_back(name);
  }
  if (digest(stored.binary.image) != row.text(3)) return std::nullopt;
  return stored;
}

}  // namespace

std::optional<Binary> Cache::binary(const std::string& key,
                                    const std::optional<std::string>& compiler) {
  return read([&](const Database& database) -> std::optional<Binary> {
    // An older compiler's cubin suits more drivers.
    Statement rows = database.query(
        select_binaries(database) + "WHERE key = ? AND ? IN ('', compiler) ORDER BY compiler", key,
        compiler.value_or(""));
    while (rows.next()) {
      if (auto stored = sound_binary(rows)) return std::move(stored->binary);
    }
    return std::nullopt;
  });
}

void Cache::store_binary(const StoredBinary& stored) {
  const Binary& binary = stored.binary;
  const Resources& used = binary.resources;
  transaction([&] {
    upgrade_schema(*database_);
    database_->execute(
        "INSERT OR REPLACE INTO binaries (key, compiler, symbol, registers, spill_bytes, "
        "stack_bytes, static_shared_bytes, launch_bound, variables, checksum, image) VALUES (?, ?, "
        "?, ?, ?, ?, ?, ?, ?, ?, ?)",
        stored.key, stored.compiler, binary.symbol, used.registers, used.spill_bytes,
        used.stack_bytes, used.static_shared_bytes, used.launch_bound,
        fmt::format("{}", fmt::join(binary.variables, " ")), digest(binary.image),
        Blob{binary.image});
  });
}

void Cache::for_each_binary(const std::function<void(const StoredBinary&)>& visit) {
  read([&](const Database& database) {
    for (Statement rows = database.query(select_binaries(database) + "ORDER BY key, compiler");
         rows.next();) {
      if (const auto stored = sound_binary(rows)) visit(*stored);
    }
  });
}

}  // namespace hone
