// How an op declares its operands, once for all problems and all callers.
#pragma once

#include <algorithm>
#include <functional>
#include <variant>

#include "hone/argument.hpp"
#include "hone/op/array_view.hpp"
#include "hone/op/expression.hpp"
#include "hone/op/problem.hpp"

#pragma GCC visibility push(default)
namespace hone {

enum class Role { in, out, inout, scalar };

constexpr std::array kRoleNames = {"in", "out", "inout", "scalar"};

constexpr std::string_view to_string(Role role) {
  return kRoleNames[static_cast<std::size_t>(role)];
}

/// An operand of one problem.
struct HONE_API Operand {
  std::string name;
  Role role;
  DType type;
  std::vector<i64> extents = {};
  int alignment = 1;      ///< In bytes, where more than the type's own is needed.
  bool optional = false;  ///< It may be null.
  Argument sample = {};   ///< For a scalar: the value to tune with.
  /// Its address seldom changes from call to call, so a graph may hold it.
  bool stays = false;
  /// For a scalar: its `sample` is worked out from the problem's fields.
  bool follows_shape = false;
  /// For a scalar: which configs are valid depends on its value. See Op::with_scalars().
  bool is_constrained = false;
  /// For a scalar: its `sample` is that of a real call. See Op::with_test_data().
  bool has_callers_sample = false;
  bool is_bool = false;  ///< For a scalar: it is a u8 that must be 0 or 1.

  i64 bytes() const;
  i64 elements() const { return bytes() / size_of(type); }
  int required_alignment() const { return std::max(alignment, size_of(type)); }
  bool is_written() const { return role == Role::out || role == Role::inout; }
};

/// The shapes of array that serve for an operand's extents.
enum class Fit {
  exact,
  flat,   ///< Any with just as many elements.
  loose,  ///< Also the same rows grouped otherwise, or one axis that is long enough.
};

/// What becomes of an input that is not of the operand's type.
enum class Conversion {
  none,   ///< It is refused.
  mixed,  ///< If the inputs that share a type field differ, all get the field's first choice.
  any,    ///< The same, and also from real types that are not among the choices.
};

/// An operand of every problem, in terms of the op's fields. A field that stands alone as an extent
/// or a scalar's value, or that a type names, is inferred from the arguments of a call.
struct OperandSpec {
  std::string name;
  Role role;
  std::variant<DType, Expression> type;
  std::vector<Expression> extents = {};
  /// How many of the first extents stand for any number of leading axes. Outputs get those of the
  /// inputs.
  int leading = 0;
  Fit fit = Fit::exact;
  Conversion conversion = Conversion::none;
  Expression alignment = 1;
  bool optional = false;
  bool stays = false;
  Expression is_column_major = 0;
  Expression is_empty = 0;                       ///< For an output that some problems do without.
  std::variant<double, Expression> value = 0.0;  ///< Of a scalar that a call leaves out.
  /// What array libraries call its elements, if they are only stored as `type`, as "complex64" is.
  std::string library_type = {};
  /// In place of `extents`, for an array whose layout is the op's own business.
  std::function<i64(const Problem&)> count = {};
  /// Infers fields from an argument in other ways, as from its strides. It returns whether the op
  /// can take the array as it lies. If not, the op gets a contiguous copy.
  std::function<bool(const ArrayView&, Config& fields)> infer = {};
  bool is_bool = false;  ///< See Operand.

  /// Those that its extents or its value depend on.
  std::set<std::string> fields() const;
  Operand for_problem(const Problem& problem, const Config& values) const;
  DType type_for(const Config& values) const;
  /// In the caller's order, which for a column-major array is not that of memory.
  std::vector<i64> extents_for(const Problem& problem, const Config& values) const;
};

/// One way to call an op.
struct Signature {
  std::vector<OperandSpec> operands;
  std::vector<std::string> options = {};  ///< The fields that the caller gives by name.
  /// Where an op has several: what follows its name in this one's, and the fields that select it.
  std::string suffix = {};
  Config fixed = {};
  /// Whether the outputs are among the arguments. Otherwise a call makes them.
  bool takes_outputs = false;
  /// Whether a tracer such as torch.compile should know it as an operator.
  bool is_traced = true;
  /// The field, if any, that counts independent samples. It is the first extent of every array that
  /// has it, so that vmap can merge calls that share the other arguments.
  std::string samples = {};
  const Op* op = nullptr;  ///< Op::declare() sets it.

  std::string name() const;
  bool takes(const OperandSpec& spec) const { return takes_outputs || spec.role != Role::out; }
};

}  // namespace hone
#pragma GCC visibility pop
