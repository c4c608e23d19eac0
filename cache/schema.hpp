#pragma once

#include "cache/database.hpp"

namespace hone {

constexpr int kSchemaVersion = 1;

/// Whether the database has hone's tables; false if it is empty. Throws, and changes nothing, if it
/// is some other program's or a newer hone's.
bool has_schema(const Database& database);

/// Gives an empty database the tables. Many processes may try at once.
void create_schema(Database& database);

}  // namespace hone
