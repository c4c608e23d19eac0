#include "catalog/shape_rows.hpp"

#include <algorithm>
#include <array>

#include "catalog/csv.hpp"
#include "catalog/registry.hpp"
#include "catalog/shape_cells.hpp"
#include "core/config.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "templates/builtin_ops.hpp"

namespace hone {
namespace {

constexpr std::size_t kMostShapes = 100'000;
constexpr std::size_t kMostShapeRows = 2 * kMostShapes;
constexpr std::size_t kLongestShape = 4096;

// What `hone cache list --csv` writes beside the shapes.
constexpr std::array<std::string_view, 9> kListingColumns = {
    "device",   "time_us", "default_time_us", "floor_us", "status",
    "tuned_at", "config",  "calls",           "last_seen"};

Problem problem_of(const Op& op, const std::vector<std::pair<std::string, std::string>>& fields) {
  std::vector<Value> values;
  for (const auto& [name, cell] : fields) {
    const auto field = std::find_if(
        op.fields().begin(), op.fields().end(),
        [&given = name](const Field& each) { return equal_ignoring_case(each.name, given); });
    values.push_back(field == op.fields().end() ? Value(cell) : cell_value(*field, cell));
  }
  std::vector<FieldValue> shape;
  shape.reserve(values.size());
  for (const Value& value : values) shape.push_back({fields[shape.size()].first, view_of(value)});
  return {op, shape};
}

}  // namespace

void ShapeRows::PassedOver::add(const std::string& what) {
  constexpr std::size_t kMostListed = 20;
  if (++count <= kMostListed) first_few.push_back(what);
}

std::string ShapeRows::PassedOver::listed() const {
  return fmt::format(
      "{}{}", fmt::join(first_few, ", "),
      count > first_few.size() ? fmt::format(" and {} more", count - first_few.size()) : "");
}

ShapeRows::ShapeRows(std::string file, const std::vector<const Op*>& ops)
    : file_(std::move(file)), ops_(ops) {
  static const Field kOp = Field::choice("op", "", {});
  static const Field kShape = Field::choice("shape", "", {});
  columns_ = {{kOp.name, {&kOp}}, {kShape.name, {&kShape}}};
  const auto add_fields = [&](const Op& op) {
    for (const Field& field : op.fields()) columns_[column_name(field.name)].push_back(&field);
  };
  for (const Op* op : ops) add_fields(*op);
  for (const auto& op : builtin_ops().all()) {
    if (ops.empty()) add_fields(*op);
  }
}

bool ShapeRows::is_column(std::string_view heading) const {
  return !heading.empty() && columns_.contains(column_name(heading));
}

std::vector<std::string> ShapeRows::columns() const {
  std::vector<std::string> names;
  names.reserve(columns_.size());
  for (const auto& column : columns_) names.push_back(column.second.front()->name);
  return names;
}

void ShapeRows::add(const std::string& place, const Cells& cells) {
  try {
    add_problems(place, cells);
  } catch (const Error& error) {
    refuse(place, error.what());
  }
  if (problems_.size() > kMostShapes) reject("{} has over {} shapes", file_, kMostShapes);
}

void ShapeRows::add_problems(const std::string& place, const Cells& cells) {
  Fields fields;
  const std::string* op_name = nullptr;
  bool has_shape = false;
  std::vector<const Cells::value_type*> extras;
  for (const auto& each : cells) {
    const auto& [heading, cell] = each;
    if (cell.empty()) continue;
    const std::string name = column_name(heading);
    if (!columns_.contains(name)) {
      extras.push_back(&each);
      continue;
    }
    has_shape = true;
    if (name == "op") {
      op_name = &cell;
    } else if (name != "shape") {
      fields.emplace_back(name, cell);
    } else if (cell.size() > kLongestShape) {
      reject("its shape has over {} characters", kLongestShape);
    } else {
      for (const auto& [field, value] : parse_assignments(cell))
        fields.emplace_back(field, to_string(value));
    }
  }
  for (const auto* extra : extras) check_extra_column(extra->first, extra->second, fields);
  if (!has_shape && !cells.empty()) return pass_over(place, "with no shape");
  const std::vector<const Op*> ops = op_name == nullptr ? ops_ : ops_named(*op_name);
  if (ops.empty() && op_name != nullptr) return pass_over(place, "for another op");
  if (ops.empty()) reject("it names no op. Name one in the command, or add a column 'op'");
  for (const Op* op : ops) problems_.push_back(problem_of(*op, fields));
}

std::vector<const Op*> ShapeRows::ops_named(const std::string& name) {
  if (ops_.empty()) {
    const Op*& found = found_ops_[name];  // A manifest is read once.
    if (found == nullptr) found = &find_op(name);
    return {found};
  }
  std::vector<const Op*> ops = ops_;
  std::erase_if(ops, [&](const Op* op) { return !equal_ignoring_case(op->name(), name); });
  const auto is_built_in = [](const Op* op) { return op->manifest().empty(); };
  if (ops.empty() && std::any_of(ops_.begin(), ops_.end(), is_built_in))
    builtin_ops().at(name);  // A misspelt one is refused.
  return ops;
}

void ShapeRows::check_extra_column(std::string_view heading, const std::string& cell,
                                   const Fields& fields) {
  const auto [extra, is_new] = extra_columns_.try_emplace(column_name(heading));
  auto& [name, resembled] = *extra;
  if (extra_columns_.size() > kMostColumns) reject("there are over {} columns", kMostColumns);
  if (is_new && std::count(kListingColumns.begin(), kListingColumns.end(), name) == 0) {
    passed_columns_.add(name.empty() ? "one with no name" : quote(heading));
    for (const auto& column : columns_) {
      if (resembles(name, column.first)) resembled.push_back(column.first);
    }
  }
  for (const std::string& column : resembled) {
    const auto is_it = [&](const auto& given) { return equal_ignoring_case(given.first, column); };
    if (std::any_of(fields.begin(), fields.end(), is_it)) continue;
    for (const Field* field : columns_.at(column)) {
      if (!is_misspelling(name, *field, cell)) continue;
      reject("{} is not a field. Did you mean '{}'? If not, give the column another name",
             quote(heading), field->name);
    }
  }
}

void ShapeRows::pass_over(const std::string& place, const std::string& why) {
  passed_rows_[why].add(place);
  if (++passed_count_ > kMostShapeRows)
    reject("{} has over {} rows that give no shape", file_, kMostShapeRows);
}

void ShapeRows::refuse(const std::string& place, std::string_view why) const {
  reject("{}: {}: {}", file_, place, why);
}

ShapeList ShapeRows::finish() && {
  std::vector<std::string> notes;
  if (passed_columns_.count > 0)
    notes.push_back("passed over columns that are not fields: " + passed_columns_.listed());
  for (const auto& [why, rows] : passed_rows_) {
    notes.push_back(fmt::format("passed over {} row{} {}: {}", rows.count,
                                rows.count == 1 ? "" : "s", why, rows.listed()));
  }
  if (problems_.empty()) {
    reject("{} has no shapes{}{}{}", file_, ops_.empty() ? "" : " for " + ops_.front()->name(),
           notes.empty() ? "" : "; ", fmt::join(notes, "; "));
  }
  for (std::string& note : notes) note = fmt::format("{}: {}", file_, note);
  return {std::move(problems_), std::move(notes)};
}

}  // namespace hone
