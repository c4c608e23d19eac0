// Holds a call's arguments against an op's signature, and works out all that follows from them.
// Every array library's calls go through it.
#pragma once

#include <span>

#include "hone/error.hpp"
#include "hone/op/op.hpp"

namespace hone {

/// An argument of the wrong type, as against one of the wrong shape or value.
class HONE_API TypeError : public Error {
 public:
  explicit TypeError(const std::string& message) : Error(ErrorKind::invalid_argument, message) {}
};

/// An array, a number, or nothing for an argument that is left out.
using Given = std::variant<std::monostate, ArrayView, i64, std::uint64_t, double>;

struct CallArguments {
  std::vector<Given> given;  ///< One for each operand that the signature takes, in its order.
  Config options = {};
  std::vector<std::string> labels = {};  ///< For messages, if not the operands' own names.
};

/// What the caller must do for one operand.
struct BoundOperand {
  /// Its place among the arguments. Nothing for an output, which the caller makes.
  std::optional<std::size_t> argument;
  Argument value = {};     ///< The address or the scalar to run with, unless there is to be a copy.
  bool is_copied = false;  ///< The op needs a contiguous copy of `type`.
  bool is_written = false;  ///< So a copy must also be copied back.
  std::string type = {};
  std::vector<i64> extents = {};  ///< As the op takes it.
  bool is_column_major = false;   ///< Of an output.
  Value number = {};              ///< Of a scalar.
  /// The declared extents after the first, if that counts samples: see Signature::samples.
  std::optional<std::vector<i64>> sample_extents = {};
};

struct Binding {
  Config fields;
  std::vector<BoundOperand> operands;
  bool is_empty = false;  ///< No output has an element, so there is nothing to run.
  Config values = {};     ///< The fields, with those that take their defaults.
};

/// Throws, naming the argument, if they do not suit the op or each other.
HONE_API Binding bind_call(const Signature& signature, const CallArguments& arguments);

/// A number as the bits of a scalar operand. Throws if the type cannot hold it.
HONE_API Argument bind_scalar(const std::string& name, DType type, bool is_bool,
                              const Given& number);

/// An extent of an argument.
struct ArgumentAxis {
  std::size_t argument;
  std::size_t axis;
};

/// In postfix order: numbers, extents of arguments, and binary operators such as "min" and "*".
using Formula = std::vector<std::variant<i64, ArgumentAxis, std::string>>;

struct TracedOutput {
  std::string type;
  std::vector<Formula> extents;
};

/// For a tracer whose sizes are symbols. Of the arrays it reads only their types and ranks, so
/// their sizes are not checked until the call runs.
HONE_API std::vector<TracedOutput> trace_call(const Signature& signature,
                                              const CallArguments& arguments);

}  // namespace hone
