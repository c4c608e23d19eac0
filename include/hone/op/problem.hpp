#pragma once

#include <array>
#include <bitset>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hone/config.hpp"
#include "hone/op/dtype.hpp"
#include "hone/op/integers.hpp"
#include "hone/shape.hpp"

#pragma GCC visibility push(default)
namespace hone {

class Op;

/// One of the things that describe a problem: a size, a type, a layout, an alignment class.
struct Field {
  enum class Kind {
    size,      ///< A kernel argument: it varies in service without causing a compile.
    constant,  ///< An integer that is compiled into the kernels.
    choice,    ///< One of `choices`. Results are not shared between two of them.
    fraction,  ///< From 0 to 1, kept to three decimals.
  };

  std::string name;
  Kind kind = Kind::size;
  std::string description;
  i64 min = 1;
  i64 max = 1;
  i64 multiple_of = 1;
  std::vector<std::string> choices = {};
  /// Without either of these the field is required; a choice defaults to its first.
  std::optional<double> default_value = {};
  std::string default_field = {};
  int default_factor = 1;  ///< Of `default_field`.
  /// The op has no use for it, but takes it as its kin do. It always ends up at its default.
  bool is_ignored = false;
  /// It hardly changes which config is best, so any two of its values count as close.
  bool is_minor = false;

  static Field choice(std::string name, std::string description, std::vector<std::string> choices) {
    return {.name = std::move(name),
            .kind = Kind::choice,
            .description = std::move(description),
            .choices = std::move(choices)};
  }

  static Field minor_choice(std::string name, std::string description,
                            std::vector<std::string> choices) {
    Field field = choice(std::move(name), std::move(description), std::move(choices));
    field.is_minor = true;
    return field;
  }

  /// "a multiple of 8 from 8 to 1024".
  std::string legal_values() const;
};

/// An op with a legal value for each of its fields. It is small and flat, so that making, hashing
/// and comparing one on every call allocates nothing.
class Problem {
 public:
  static constexpr std::size_t kMaxFields = 16;

  /// Throws if a field is unknown, missing or illegal.
  Problem(const Op& op, Shape shape);

  /// The same without Op::validate(), which is enough to find a problem that was seen before.
  static Problem unvalidated(const Op& op, Shape shape);
  /// From "n=512,dim=128".
  static Problem parse(const Op& op, std::string_view text);

  const Op& op() const { return *op_; }
  i64 operator[](std::string_view field) const;
  const std::string& choice(std::string_view field) const;
  /// For a choice among the names of types.
  DType type(std::string_view field) const;
  double fraction(std::string_view field) const;

  Config values() const;
  /// Every field, in the op's order. This is the problem's key in the cache.
  std::string to_string() const;

  /// How unlike two problems of one op are; nothing if neither can learn from the other.
  std::optional<double> distance(const Problem& other) const;

  std::size_t hash() const;
  bool operator==(const Problem&) const = default;

 private:
  explicit Problem(const Op& op) : op_(&op) {}

  void assign(Shape shape);
  std::size_t index_of(std::string_view field) const;
  bool take_default(std::size_t index, const std::bitset<kMaxFields>& known);
  Value value_at(std::size_t index) const;

  const Op* op_;
  std::array<i64, kMaxFields> codes_{};
};

}  // namespace hone
#pragma GCC visibility pop
