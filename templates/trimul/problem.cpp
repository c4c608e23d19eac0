#include "templates/trimul/problem.hpp"

#include "core/fail.hpp"

namespace hone::trimul_op {

std::vector<Field> Sizes::fields(bool is_for_training) {
  // These keep the counts of tiles and planes, and offsets within a plane, in 32 bits. A problem
  // near either would need terabytes.
  constexpr i64 kMaxBatch = 1 << 22;
  constexpr i64 kMaxSide = 1 << 15;
  const std::vector<Field> sizes = {
      {.name = "batch", .description = "samples", .max = kMaxBatch, .default_value = 1},
      {.name = "n", .description = "the sequence length", .max = kMaxSide}};
  Field packed =
      Field::minor_choice("packed", "whether the weights come from trimul_pack", {"no", "yes"});
  packed.is_ignored = is_for_training;
  const std::vector<Field> of_a_call = {
      Field::minor_choice("direction", "sum over a[i,k] b[j,k], or over a[k,i] b[k,j]",
                          {"outgoing", "incoming"}),
      Field::minor_choice(
          "mask", "its type; u8 serves for bool",
          {"f32", "bf16", "f16", "f64", "u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64"}),
      Field::minor_choice("residual", "whether x is added to the result", {"no", "yes"}),
      packed,
      {.name = "workspace",
       .description = "the most bytes that it may use, or 0 for no limit",
       .min = 0,
       .max = i64{1} << 50,
       .default_value = 0,
       .is_ignored = is_for_training,
       .is_minor = true}};
  return joined(joined(sizes, Layer::fields()), of_a_call);
}

OperandSpec Sizes::pairs_spec(const char* name, Role role) {
  return {.name = name,
          .role = role,
          .type = "dtype",
          .extents = {"batch", "n", "n", "dim"},
          .leading = 1,
          .alignment = 16};
}

std::vector<OperandSpec> Sizes::first_specs(const char* result) {
  return {pairs_spec(result, Role::out),
          pairs_spec("x", Role::in),
          {.name = "mask",
           .role = Role::in,
           .type = "mask",
           .extents = {"batch", "n", "n"},
           .leading = 1,
           .conversion = Conversion::any,
           .optional = true}};
}

// The extents only give the sizes. In memory the samples come after the channels.
std::vector<OperandSpec> Sizes::saved_specs(Role role) {
  const Expression pitch = "(n + 15) / 16 * 16";
  return {{.name = "planes",
           .role = role,
           .type = DType::bf16,
           .extents = {"batch", "3 * hidden", pitch, pitch},
           .leading = 1,
           .alignment = 16},
          {.name = "units",
           .role = role,
           .type = DType::f32,
           .extents = {"batch", "3 * hidden"},
           .leading = 1,
           .alignment = 16}};
}

void Sizes::validate_for_training() const {
  const std::string& name = problem.op().name();
  if (padded_pairs() > kMostPairs)
    reject("{}: batch={} and n={} make over 2^30 pairs. Split the batch", name, batch, n);
  if (saves && (form.parts != 1 || type == DType::f16)) {
    reject("{}: saved planes are bf16, which is too coarse for an f16 x or for accuracy full",
           name);
  }
}

}  // namespace hone::trimul_op
