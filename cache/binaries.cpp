#include "cache/cache.hpp"
#include "core/hash.hpp"

namespace hone {
namespace {

constexpr std::string_view kSelectBinaries =
    "SELECT key, compiler, image, checksum, symbol, registers, spill_bytes, stack_bytes, "
    "static_shared_bytes FROM binaries ";

std::optional<StoredBinary> sound_binary(const Statement& row) {
  const auto count = [&](int column) { return static_cast<int>(row.integer(column)); };
  StoredBinary stored{row.text(0),
                      row.text(1),
                      {row.text(2), {count(5), count(6), count(7), count(8)}, row.text(4)}};
  if (digest(stored.binary.image) != row.text(3)) return std::nullopt;
  return stored;
}

}  // namespace

std::optional<Binary> Cache::binary(const std::string& key,
                                    const std::optional<std::string>& compiler) {
  return read([&](const Database& database) -> std::optional<Binary> {
    // An older compiler's cubin suits more drivers.
    Statement rows = database.query(
        std::string(kSelectBinaries) + "WHERE key = ? AND ? IN ('', compiler) ORDER BY compiler",
        key, compiler.value_or(""));
    while (rows.next()) {
      if (auto stored = sound_binary(rows)) return std::move(stored->binary);
    }
    return std::nullopt;
  });
}

void Cache::store_binary(const StoredBinary& stored) {
  const auto& [image, used, symbol] = stored.binary;
  const std::lock_guard lock(mutex_);
  for_writing().execute(
      "INSERT OR REPLACE INTO binaries (key, compiler, symbol, registers, spill_bytes, "
      "stack_bytes, static_shared_bytes, checksum, image) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
      stored.key, stored.compiler, symbol, used.registers, used.spill_bytes, used.stack_bytes,
      used.static_shared_bytes, digest(image), Blob{image});
}

void Cache::for_each_binary(const std::function<void(const StoredBinary&)>& visit) {
  read([&](const Database& database) {
    for (Statement rows = database.query(std::string(kSelectBinaries) + "ORDER BY key, compiler");
         rows.next();) {
      if (const auto stored = sound_binary(rows)) visit(*stored);
    }
  });
}

}  // namespace hone
