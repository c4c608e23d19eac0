// What one cell of a file of shapes means.
#pragma once

#include "hone/op/op.hpp"

namespace hone {

/// In lower case, and without the invisible marks that spreadsheets leave.
std::string column_name(std::string_view heading);

/// Takes numbers as any locale writes them, and refuses those that may mean two things.
Value cell_value(const Field& field, std::string_view cell);

/// Whether a column's name is a slip of the finger away from a field's.
bool resembles(std::string_view column, std::string_view field);

/// For a column that resembles a field. Many words are alike, as `date` and `gate` are, so unless
/// it has just the field's letters, the cell must also hold what the field could.
bool is_misspelling(std::string_view column, const Field& field, std::string_view cell);

}  // namespace hone
