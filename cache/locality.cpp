#include "cache/locality.hpp"

#include <fmt/format.h>

#include <cmath>
#include <map>

#include "cache/cache.hpp"
#include "core/config.hpp"
#include "core/text.hpp"

namespace hone {
namespace {

constexpr int kMostRowsEachWay = 1500;
// A minor field can move a shape far in scale and hardly at all in distance, so this many rows are
// looked at whatever their scale says.
constexpr int kFewestRowsEachWay = 200;
constexpr int kMostFamilies = 256;

/// Those whose choices differ from the shape's only in ways that leave them comparable.
std::vector<std::string> other_families(const Database& database, const ResultKey& key,
                                        const std::string& own, const Cache::Distance& distance) {
  std::vector<std::string> families;
  std::string last;
  for (int seen = 0; seen < kMostFamilies; ++seen) {
    // One seek for each, where DISTINCT would read the whole index.
    Statement next = database.query(
        "SELECT family, shape FROM results WHERE op = ? AND device = ? AND family > ? ORDER BY "
        "family LIMIT 1",
        key.op, key.device, last);
    if (!next.next()) break;
    last = next.text(0);
    if (last != own && distance(next.text(1))) families.push_back(last);
  }
  return families;
}

}  // namespace

Locality::Locality(std::string_view shape) {
  for (const std::string_view field : split(shape, ',')) {
    const Value value = parse_value(field.substr(field.find('=') + 1));
    if (const auto* size = std::get_if<i64>(&value))
      scale += std::log2(std::abs(static_cast<double>(*size)) + 1);
    if (const auto* choice = std::get_if<std::string>(&value)) family += *choice + ',';
  }
}

// In each family it walks outward both ways in order of scale, until that rules out all the rest.
std::vector<Result> Cache::results_near(const ResultKey& key, const Distance& distance,
                                        std::size_t count) {
  const Locality own(key.shape);
  std::multimap<double, std::string> nearest;
  const auto walk = [&](const Database& database, const std::string& family) {
    for (const char* way : {"scale >= ? ORDER BY scale", "scale < ? ORDER BY scale DESC"}) {
      Statement rows =
          database.query(fmt::format("SELECT shape, scale FROM results WHERE op = ? "
                                     "AND device = ? AND family = ? AND {} LIMIT ?",
                                     way),
                         key.op, key.device, family, std::optional(own.scale), kMostRowsEachWay);
      for (int seen = 0; rows.next(); ++seen) {
        const double at_least = std::abs(rows.real(1).value_or(0) - own.scale) / 2;
        if (seen >= kFewestRowsEachWay && nearest.size() == count &&
            at_least >= nearest.rbegin()->first)
          break;
        if (const std::optional<double> apart = distance(rows.text(0)))
          nearest.emplace(*apart, rows.text(0));
        if (nearest.size() > count) nearest.erase(std::prev(nearest.end()));
      }
    }
  };
  read([&](const Database& database) {
    walk(database, own.family);
    for (const std::string& family : other_families(database, key, own.family, distance))
      walk(database, family);
  });
  std::vector<Result> found;
  for (const auto& [apart, shape] : nearest) {
    if (auto stored = result({key.op, key.device, shape})) found.push_back(std::move(*stored));
  }
  return found;
}

}  // namespace hone
