#pragma once

#include "cache/database.hpp"

namespace hone {

constexpr int kSchemaVersion = 3;

/// Whether the database has hone's tables; false if it is empty. Throws, and changes nothing, if it
/// is some other program's or a newer hone's.
bool has_schema(const Database& database);

/// Gives an empty database the tables. Many processes may try at once.
void create_schema(Database& database);

/// Brings the tables up to date, within the caller's transaction. Only a write does that, since a
/// cache that is just read may be read-only.
void upgrade_schema(Database& database);

/// Whether it has the table that version 3 added.
bool has_ranges(const Database& database);

/// For a SELECT: the name of a column that version 2 added, or NULL if the tables are older.
std::string_view added_column(const Database& database, std::string_view name);

}  // namespace hone
