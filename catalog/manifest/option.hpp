#pragma once

#include "catalog/manifest/entry.hpp"

namespace hone::manifest {

/// A compiler option in which braces hold expressions, as in "--maxrregcount={REGISTERS}".
class Option {
 public:
  Option(const Entry& entry, const std::vector<std::string>& names);

  /// As checked_compiler_option() gives it.
  std::string operator()(const Config& shape, const Config& config) const;
  const std::vector<Expression>& expressions() const { return expressions_; }

 private:
  std::string where_;
  std::vector<std::string> texts_;  ///< Before, between and after the expressions.
  std::vector<Expression> expressions_;
};

}  // namespace hone::manifest
