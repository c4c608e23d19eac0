#pragma once

#include <map>

#include "catalog/shapes_file.hpp"

namespace hone {

/// Turns the rows of a file, in whatever form, into problems, and accounts for each row and column
/// that gives none.
class ShapeRows {
 public:
  /// Each with its column's heading.
  using Cells = std::vector<std::pair<std::string_view, std::string>>;

  /// As for parse_shapes. `ops` must outlive it.
  ShapeRows(std::string file, const std::vector<const Op*>& ops);

  /// A field, "op" or "shape".
  bool is_column(std::string_view heading) const;
  std::vector<std::string> columns() const;

  /// `place` is such as "line 3", and goes into errors and warnings.
  void add(const std::string& place, const Cells& cells);
  /// `why` is such as "with no shape".
  void pass_over(const std::string& place, const std::string& why);
  [[noreturn]] void refuse(const std::string& place, std::string_view why) const;

  /// Throws if there is no shape.
  ShapeList finish() &&;

 private:
  using Fields = std::vector<std::pair<std::string, std::string>>;

  struct PassedOver {
    std::vector<std::string> first_few;
    std::size_t count = 0;

    void add(const std::string& what);
    std::string listed() const;
  };

  void add_problems(const std::string& place, const Cells& cells);
  std::vector<const Op*> ops_named(const std::string& name);
  void check_extra_column(std::string_view heading, const std::string& cell, const Fields& fields);

  std::string file_;
  const std::vector<const Op*>& ops_;
  /// By column_name(). Fields of several ops may share one.
  std::map<std::string, std::vector<const Field*>> columns_;
  /// The other columns, each with those that it resembles.
  std::map<std::string, std::vector<std::string>> extra_columns_;
  std::map<std::string, const Op*> found_ops_;
  std::vector<Problem> problems_;
  PassedOver passed_columns_;
  std::map<std::string, PassedOver> passed_rows_;  ///< By why.
  std::size_t passed_count_ = 0;
};

}  // namespace hone
