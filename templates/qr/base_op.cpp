#include "templates/qr/base_op.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "templates/qr/plan/blocked.hpp"
#include "templates/qr/plan/strips.hpp"
#include "templates/qr/plan/tiny.hpp"
#include "templates/qr/strides.hpp"

namespace hone::qr_op {
namespace {

constexpr i64 kMaxStride = i64{1} << 35;

Field size_field(const char* name, const char* description, i64 max,
                 std::optional<double> default_value, const char* default_field = "") {
  return {name, Field::Kind::size, description, 0, max, 1, {}, default_value, default_field};
}

bool is_full(const Problem& problem) { return problem.choice("accuracy") == "full"; }

}  // namespace

BaseOp::BaseOp(std::string name, std::string summary, Field own_field, std::vector<Suite> suites)
    : Op(std::move(name), std::move(summary),
         {size_field("batch", "matrices", kMaxCount, 1),
          size_field("n", "columns", kMaxCount, std::nullopt),
          size_field("m", "rows", kMaxCount, std::nullopt, "n"), std::move(own_field),
          Field::choice("layout", "of the input and the outputs", {"row_major", "column_major"}),
          size_field("leading",
                     "elements from one row of the input to the next, or one column if "
                     "column-major; 0 for no gaps",
                     kMaxCount, 0),
          size_field("stride", "elements from one input matrix to the next; 0 for no gaps",
                     kMaxStride, 0),
          Field::choice("dtype", "of all operands", {"f32", "f64"}),
          Field::choice("accuracy", "full is LAPACK's; fast lets updates round to fp16",
                        {"full", "fast"})},
         std::move(suites)) {}

View BaseOp::input(const Problem& problem, int operand) {
  View view =
      output(problem, operand, static_cast<int>(problem["m"]), static_cast<int>(problem["n"]));
  if (const i64 leading = problem["leading"]; leading > 0) {
    view.leading = leading;
    view.matrix_stride = leading * (view.column_major ? view.columns : view.rows);
  }
  if (problem["stride"] > 0) view.matrix_stride = problem["stride"];
  return view;
}

View BaseOp::output(const Problem& problem, int operand, int rows, int columns) {
  return {Ref{operand},     problem.type("dtype"),
          problem["batch"], rows,
          columns,          problem.choice("layout") == "column_major"};
}

int BaseOp::least_side(const Problem& problem) {
  return static_cast<int>(std::min(problem["m"], problem["n"]));
}

OperandSpec BaseOp::matrices(std::string name, Role role, Expression rows, Expression columns) {
  return {.name = std::move(name),
          .role = role,
          .type = "dtype",
          .extents = {"batch", std::move(rows), std::move(columns)},
          .leading = 1,
          .is_column_major = "layout == 'column_major'",
          .infer = role == Role::out ? nullptr : infer_strides};
}

std::vector<Operand> BaseOp::operands(const Problem& problem) const {
  std::vector<Operand> all = Op::operands(problem);
  if (const View a = input(problem); a.span() != a.elements())
    std::ranges::find_if(all, [](const Operand& each) {
      return each.role != Role::out;
    })->extents = {a.span()};
  return all;
}

void BaseOp::validate(const Problem& problem) const {
  const View a = input(problem);
  const auto batch = static_cast<double>(a.batch);
  if (least_side(problem) > kMaxReflectors) {
    reject("{}: m or n must be at most {}, but they are {} and {}", name(), kMaxReflectors, a.rows,
           a.columns);
  }
  if (batch * a.rows * a.columns > kMaxElements ||
      (batch - 1) * static_cast<double>(a.matrix_stride) + static_cast<double>(a.matrix_span()) >
          4 * kMaxElements) {
    reject("{}: {} matrices of {} by {} make over 2^35 elements, or lie over 2^37. Split the batch",
           name(), a.batch, a.rows, a.columns);
  }
  if (const int inner = a.column_major ? a.rows : a.columns; a.leading < inner) {
    reject("{}: leading must be 0 or at least {}, but is {}", name(), inner, a.leading);
  }
  if (a.batch > 1 && a.elements() > 0 && a.matrix_stride < a.matrix_span()) {
    reject("{}: stride must be 0 or at least {}, or the matrices overlap, but is {}", name(),
           a.matrix_span(), a.matrix_stride);
  }
}

bool BaseOp::may_round(const Problem& problem) const { return !judge(problem).is_full; }

View BaseOp::widest(const Problem& problem) const { return input(problem); }

bool BaseOp::factors() const { return true; }

bool BaseOp::forms_q(const Problem& /*problem*/) const { return true; }

// A block has the shorter step for each column, but no tensor cores. So it leads on larger matrices
// only where latency is all that counts, and in fp64, where the others take many launches.
bool BaseOp::suits_tiny(const Problem& problem, const DeviceInfo& device) const {
  constexpr i64 kMostElements = i64{80} * 80;
  const View all = widest(problem);
  const int lanes = Tiny::fewest_lanes(all, device);
  if (lanes <= 32) return lanes > 0;
  const bool fills_gpu = all.batch > device.sm_count;
  const bool is_small = i64{all.rows} * all.columns <= kMostElements;
  if (all.type == DType::f64) return is_small || all.columns > kPanelWidth;
  if (is_small) return factors() || fills_gpu;
  if (fills_gpu) return false;
  return is_narrow(all) ||
         (!forms_q(problem) && all.rows >= all.columns && all.columns > kPanelWidth);
}

// Strips pads to 32 columns, where Blocked has panels that are half as wide, or less. Those help
// only if there is one to factor, and nothing to update.
bool BaseOp::is_narrow(const View& all) const {
  return factors() && all.columns <= kPanelWidth / 2;
}

bool BaseOp::suits_strips(const Problem& problem, const DeviceInfo& device) const {
  const View all = widest(problem);
  return all.type == DType::f32 && !is_narrow(all) && Strips::can_hold(all.rows, device);
}

Space BaseOp::space(const Problem& problem, const DeviceInfo& device) const {
  if (const View all = widest(problem); suits_tiny(problem, device))
    return Tiny::space(all, device);
  const View a = input(problem);
  return suits_strips(problem, device) ? Strips::space(a.rows, may_round(problem), device)
                                       : Blocked::space(a.type, device);
}

Config BaseOp::default_config(const Problem& problem, const DeviceInfo& device) const {
  const View all = widest(problem);
  if (suits_tiny(problem, device)) return Tiny::default_config(all, device);
  if (suits_strips(problem, device))
    return Strips::default_config(all, {factors(), forms_q(problem)}, device);
  return Blocked::default_config(input(problem), device);
}

std::unique_ptr<const Method> BaseOp::method(const Problem& problem, const Config& config,
                                             const DeviceInfo& device) const {
  if (const View all = widest(problem); suits_tiny(problem, device))
    return std::make_unique<Tiny>(all, config);
  const View a = input(problem);
  if (suits_strips(problem, device))
    return std::make_unique<Strips>(a.rows, config, is_full(problem));
  return std::make_unique<Blocked>(a.type, config, device, is_full(problem));
}

Judge BaseOp::judge(const Problem& problem) const {
  const auto expected = static_cast<int>(operands(problem).size());
  return {Ref{expected + 1}, is_full(problem)};
}

double BaseOp::flops(const Problem& problem, double k, double columns) {
  const auto m = static_cast<double>(problem["m"]);
  const double each = 4 * m * columns * k - 2 * (m + columns) * k * k + 4 * k * k * k / 3;
  return static_cast<double>(problem["batch"]) * each;
}

}  // namespace hone::qr_op
