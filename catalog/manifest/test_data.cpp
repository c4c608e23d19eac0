#include "catalog/manifest/test_data.hpp"

#include <algorithm>
#include <cmath>

#include "catalog/manifest/npy.hpp"
#include "core/fail.hpp"

namespace hone::manifest {
namespace {

/// Typical integers lie below this, so that they can index nearly anything.
constexpr i64 kSmallIntegers = 4;

void fill_floats(Check& check, const Variable& array, i64 count, const RandomValues& values) {
  const Ref own{*array.operand};
  if (!array.is_fp8()) {
    check.fill.add("fill", fill_step(own, array.type, count, values, own.operand));
    return;
  }
  const Ref wide = check.fill.reserve(array.name, count * size_of(DType::f32));
  check.fill.add("fill", fill_step(wide, DType::f32, count, values, own.operand));
  check.fill.add("fill", fp8_step(true, *array.format, own, wide, count));
}

/// Whether it takes the caller's values. Floats give way to the harder inputs, and to random values
/// at another size. Integers may be indices, which nothing can stand in for.
bool takes_callers(const Variable& array, i64 count, Input input, const CallersData* callers) {
  const auto bytes = callers != nullptr ? callers->bytes_of(*array.operand) : std::nullopt;
  if (!bytes) return false;
  const bool may_be_made_up = array.holds_floats() || array.is_bool;
  if (*bytes == count * size_of(array.type))
    return !array.holds_floats() || array.data || input == Input::typical;
  if (!may_be_made_up && !array.data)
    reject("{}: the caller's {} does not fit this shape", array.where, array.name);
  return false;
}

void add_given_data(Check& check, const Planner& planner, const Variable& array) {
  const i64 count = planner.elements(array);
  const Data& data = *array.data;
  const Ref own{*array.operand};
  if (data.kind == Data::Kind::file) {
    try {
      const auto bytes =
          std::make_shared<const std::string>(read_npy(data.file, array.type, count, array.format));
      check.uploads[own.operand] = [bytes] { return *bytes; };
      return;
    } catch (const Error& error) {
      reject("{}.data: {}", array.where, error.what());
    }
  }
  const long double first = planner.number(data.first);
  const long double second =
      data.kind == Data::Kind::constant ? first : planner.number(data.second);
  if (!array.holds_floats() && data.kind != Data::Kind::normal) {
    const auto whole = [](long double bound) {
      return static_cast<i64>(std::clamp(std::ceil(bound), -0x1p62L, 0x1p62L));
    };
    check.fill.add("fill",
                   fill_integers_step(own, array.type, count, whole(first),
                                      std::max(whole(first), whole(second) - 1), own.operand));
    return;
  }
  RandomValues values{Distribution::normal,
                      data.kind == Data::Kind::constant ? 0 : static_cast<float>(second),
                      static_cast<float>(first)};
  // A little short, so that rounding cannot make a value reach its bound.
  if (data.kind == Data::Kind::uniform)
    values = {Distribution::uniform,
              values.scale - values.offset - std::abs(values.scale) * 0x1p-22F, values.offset};
  fill_floats(check, array, count, values);
}

/// Nothing if the array has typical values in this input.
std::optional<RandomValues> harder_floats(const Variable& array, Input input, bool has_input) {
  // At 64 an exponential overflows fp32, unless the largest value is taken off first.
  if (input == Input::large_floats) return RandomValues{.scale = 64};
  if (input == Input::negative_floats) return RandomValues{Distribution::uniform, 3, -4};
  if (input == Input::zeroed_state && array.role == Role::inout && has_input)
    return RandomValues{.scale = 0};
  return std::nullopt;
}

/// The least and the greatest, likewise. An index below `extent` is within any array.
std::optional<std::pair<i64, i64>> harder_integers(const Variable& array, Input input, i64 extent) {
  const int bits = std::min(8 * size_of(array.type), 40);
  const bool is_signed = is_signed_integer(array.type);
  const i64 least = is_signed ? -(i64{1} << (bits - 1)) : 0;
  const i64 most = least + (i64{1} << bits) - 1;
  if (array.is_bool) return std::nullopt;
  if (input == (bits == 8 ? Input::all_bytes : Input::wide_integers)) return std::pair(least, most);
  if (input == Input::integers_below_extents && extent > kSmallIntegers)
    return std::pair(0, std::min(extent - 1, most));
  if (input == Input::negative_integers && is_signed && bits > 8) return std::pair(-2, 1);
  if (input != Input::integers_past_extents || bits == 8) return std::nullopt;
  return std::pair(std::min(extent, most) - 2, std::min(extent + 1, most));
}

/// The least of all arrays' extents, but for those that not even typical integers could index.
i64 least_extent(const Manifest& manifest, const Planner& planner) {
  std::optional<i64> least;
  for (const Variable& variable : manifest.variables) {
    for (const i64 extent : planner.extents(variable)) {
      if (extent >= kSmallIntegers) least = std::min(extent, least.value_or(extent));
    }
  }
  return least.value_or(kSmallIntegers);
}

}  // namespace

std::vector<std::string> add_test_data(Check& check, const Manifest& manifest,
                                       const Planner& planner, Input input,
                                       const CallersData* callers) {
  const i64 extent = least_extent(manifest, planner);
  const bool has_input = std::ranges::count(manifest.variables, Role::in, &Variable::role) > 0;
  std::vector<std::string> changed;
  for (const Variable& array : manifest.variables) {
    if (!array.operand || array.role == Role::out || array.role == Role::scalar) continue;
    const Ref own{*array.operand};
    const i64 count = planner.elements(array);
    if (takes_callers(array, count, input, callers)) {
      check.uploads[own.operand] = callers->array(own.operand);
    } else if (array.data) {
      add_given_data(check, planner, array);
    } else if (array.holds_floats()) {
      const std::optional<RandomValues> harder = harder_floats(array, input, has_input);
      if (harder) changed.push_back(array.name);
      fill_floats(check, array, count, harder.value_or(RandomValues()));
    } else {
      const std::optional<std::pair<i64, i64>> harder = harder_integers(array, input, extent);
      if (harder) changed.push_back(array.name);
      const auto [least, most] =
          harder.value_or(std::pair(0, array.is_bool ? 1 : kSmallIntegers - 1));
      check.fill.add("fill", fill_integers_step(own, array.type, count, least, most, own.operand));
    }
  }
  return changed;
}

std::string_view describe(Input input) {
  constexpr std::array kNames = {"typical values",
                                 "large values",
                                 "negative values",
                                 "zeros at the start",
                                 "integers up to the arrays' extents",
                                 "every value of 8 bits",
                                 "negative integers",
                                 "integers just past the arrays' extents",
                                 "large integers"};
  return kNames.at(static_cast<std::size_t>(input));
}

}  // namespace hone::manifest
