// A kernel manifest, read and checked. docs/manifest.md describes the format.
#pragma once

#include <filesystem>
#include <span>

#include "catalog/manifest/formats.hpp"
#include "catalog/manifest/option.hpp"
#include "hone/op/expression.hpp"
#include "hone/op/steps.hpp"

namespace hone::manifest {

using Number = std::variant<double, Expression>;

/// Where an array's test values come from.
struct Data {
  enum class Kind { normal, uniform, constant, file };

  Kind kind = Kind::normal;
  Number first = 0.0;   ///< The mean, the least value, or the constant.
  Number second = 1.0;  ///< The standard deviation, or what all values are below.
  std::filesystem::path file = {};
};

/// How a step passes an array as a tensor map.
struct Mapping {
  std::vector<Expression> box;  ///< Outermost first, as the array's extents are.
  int swizzle_bytes = 0;
  /// Another view of the array than its own extents give. The strides count elements.
  std::vector<Expression> extents = {};
  std::vector<Expression> strides = {};
};

/// Where a variable lies in the struct that a kernel takes it in.
struct Member {
  std::string designator;  ///< Such as "scale", "size.x" or "weights[2]".
  int offset = 0;
  bool is_placed = false;  ///< The manifest gives the offset, so the name may be a private one.
  bool is_first = false;
};

struct Variable {
  std::string name;
  std::string where;
  Role role;
  DType type;
  std::vector<Expression> extents = {};
  Number value = 0.0;             ///< Of a scalar.
  std::optional<Data> data = {};  ///< Nothing if hone chooses.
  int alignment = 16;
  /// Its place among the op's operands. Scratch has none, nor has a scalar that the config decides.
  std::optional<int> operand = {};
  std::string symbol = {};  ///< For the role `constant`, which is otherwise `in`: what it fills.
  bool is_bool = false;
  bool may_be_trivial = false;
  std::optional<Mapping> mapping = {};
  const Format* format = nullptr;  ///< If it has one, `type` is what that is stored as.
  std::optional<Member> member = {};
  bool is_null = false;  ///< A null pointer, which is otherwise a scalar of 64 zero bits.

  /// That of its struct, if it is in one.
  std::string_view argument_name() const {
    return std::string_view(name).substr(0, name.find('.'));
  }
  bool is_fp8() const { return format != nullptr && format->is_fp8(); }
  bool holds_floats() const { return is_floating(type) || is_fp8(); }
  /// What a kernel gets of it.
  int passed_bytes() const { return role == Role::scalar ? size_of(type) : 8; }
};

struct KernelCall {
  std::string stage;
  std::string file;  ///< In the source tree.
  std::string entry;
  std::vector<std::string> macros;  ///< The parameters and constants that it may see.
  std::vector<Expression> grid;
  std::vector<Expression> block;
  std::vector<Expression> cluster;
  std::optional<Expression> shared_bytes;
  bool persistent = false;
  std::vector<Variable> arguments;
  std::vector<Variable> filled = {};       ///< The constants whose variables its source has.
  std::vector<std::string> unfilled = {};  ///< Its other __constant__ variables that have no value.
  /// They take the place of parameters and constants with the same names.
  std::map<std::string, Expression> constants = {};
  std::vector<Option> options = {};
  std::optional<Expression> condition = {};  ///< Where it is false, the step is left out.
  bool needs_nvcc = false;
  std::vector<std::string> leading_headers = {};

  /// The arguments that make up each of the kernel's parameters.
  std::vector<std::span<const Variable>> parameters() const;
};

struct ClearCall {
  std::string stage;
  Variable array;
};

struct GemmCall {
  std::string stage;
  std::vector<Expression> sizes;   ///< m, n, k and batch.
  std::vector<Variable> matrices;  ///< a, b and c.
  std::array<bool, 2> transposed;
  double alpha;
  double beta;
};

using Steps = std::vector<std::variant<KernelCall, GemmCall, ClearCall>>;

struct Manifest {
  std::filesystem::path path;    ///< Absolute.
  std::filesystem::path folder;  ///< What its paths are relative to.
  std::string shown_path;        ///< As the user gave it.
  std::string name;
  std::string summary;
  std::string digest;   ///< Of all that decides a config's speed or its result, and of no path.
  std::string edition;  ///< Of all of it.
  std::vector<Field> fields;
  std::vector<Parameter> parameters;
  std::vector<Expression> constraints;
  std::map<std::string, Expression> constants;
  std::vector<Variable> variables;  ///< The arguments, then the scratch arrays.
  Steps steps;
  std::optional<Steps> reference;
  std::optional<Tolerance> tolerance;
  std::vector<Suite> suites;
  std::shared_ptr<const SourceTree> sources;
  std::vector<std::string> warnings;
};

Manifest read_manifest(const std::filesystem::path& path);

}  // namespace hone::manifest
