#pragma once

#include <map>
#include <string>
#include <vector>

#include "hone/op/source.hpp"
#include "system/deadline.hpp"

namespace hone {

/// A finished compile by nvcc, for a source with host code in it. That code is parsed, and is never
/// built or run.
class NvccProgram {
 public:
  /// `target` is such as "sm_90a".
  NvccProgram(const Kernel& kernel, const std::string& target, const Deadline& deadline);

  const std::string& log() const { return log_; }
  /// Of the kernel's entry, or of & and one of its variables.
  const std::string& lowered_name(const std::string& expression) const {
    return names_.at(expression);
  }
  const std::string& ptx() const { return ptx_; }
  const std::string& cubin() const { return cubin_; }

 private:
  void take_names(const std::vector<std::string>& expressions);

  std::string log_;
  std::string ptx_;
  std::string cubin_;
  std::map<std::string, std::string> names_;
};

}  // namespace hone
