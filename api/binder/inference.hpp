#pragma once

#include "hone/binder.hpp"

namespace hone::binder {

/// An operand, and what the call gives for it.
struct Entry {
  const OperandSpec& spec;
  std::string label;
  std::optional<std::size_t> argument;
  const Given* given = nullptr;  ///< Null if there is none.
  const ArrayView* array = nullptr;
  bool is_usable = false;  ///< Whether the op can take the array as it lies, if it is aligned.
};

/// The fields of a problem, as far as a call's arguments tell them.
class Inference {
 public:
  /// The arguments must outlive it.
  Inference(const Signature& signature, const CallArguments& arguments);

  const std::vector<Entry>& entries() const { return entries_; }
  const Config& fields() const { return fields_; }
  /// Where each field that was read off an array's shape came from.
  const std::map<std::string, ArgumentAxis>& axes() const { return axes_; }
  /// The first argument with leading axes, and how many it has.
  ArgumentAxis leading() const { return leading_; }
  const Entry& entry_of(std::size_t argument) const;

 private:
  void infer_from_scalar(const Entry& entry);
  void infer_sizes(const Entry& entry);
  void infer_type(const Entry& entry);
  void infer_layout(Entry& entry);
  const Field* field_named(std::string_view name) const;

  const Op& op_;
  std::vector<Entry> entries_;
  Config fields_;
  std::map<std::string, ArgumentAxis> axes_;
  ArgumentAxis leading_{};
  bool has_leading_ = false;
};

/// "float32" for f32.
std::string library_name(DType type);
/// `type` is the operand's in this problem.
bool serves_for(const ArrayView& array, const OperandSpec& spec, DType type);
/// "[..., n, n, dim]".
std::string declared_shape(const OperandSpec& spec);
/// "(2, 7)" or "(3,)", as array libraries print a shape.
std::string shape_text(const std::vector<i64>& extents);

}  // namespace hone::binder
