#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <span>

#include "cache/records.hpp"
#include "hone/op/op.hpp"

namespace hone {

class Routine;

/// A config is chosen before a call's scalars are known. This sends a call to another routine if
/// its config has not been checked with those values, or a constraint rules it out for them.
class ScalarSwitch {
 public:
  /// The routine for these values of the constrained scalars, or null if the usual one serves.
  using Choose =
      std::function<std::shared_ptr<const Routine>(const Config& values, bool is_covered)>;

  /// Without `covered`, the config is right for any values that meet the constraints.
  ScalarSwitch(const std::vector<Operand>& operands,
               const std::optional<Coverage::Intervals>& covered, Choose choose);

  /// Whether any call could need another routine.
  bool is_needed() const { return !watched_.empty(); }
  /// Null if the usual one serves.
  std::shared_ptr<const Routine> substitute(std::span<const Argument> arguments) const;

 private:
  struct Watched {
    std::size_t index;
    std::string name;
    DType type;
    Value sample;
    bool is_constrained;
    std::optional<Coverage::Interval> covered;
  };

  std::vector<Watched> watched_;
  bool covers_all_;
  Choose choose_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<bool, std::vector<std::uint64_t>>, std::shared_ptr<const Routine>>
      chosen_;
};

}  // namespace hone
