#include "tests/support/trimul_case.hpp"

#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "core/half_floats.hpp"
#include "templates/builtin_ops.hpp"
#include "tests/support/testbed.hpp"

namespace hone::test {
namespace {

using Row = std::vector<double>;

constexpr float kCaseEpsilon = 1e-5F;

std::uint32_t encoded(float value, DType type) {
  if (type == DType::f16) return narrow_f16(value);
  if (type == DType::bf16) return narrow_bf16(value);
  return type == DType::f32 ? std::bit_cast<std::uint32_t>(value)
                            : static_cast<std::uint32_t>(value);
}

float decoded(std::uint32_t bits, DType type) {
  if (type == DType::f16) return widen_f16(bits);
  if (type == DType::bf16) return widen_bf16(bits);
  return type == DType::f32 ? std::bit_cast<float>(bits) : static_cast<float>(bits);
}

/// The layers, by the names of their weights.
struct ExactLayers {
  std::map<std::string, Row> arrays;

  Row norm(const std::string& name, Row row) const {
    const Row& weight = arrays.at(name + ".weight");
    const Row& bias = arrays.at(name + ".bias");
    const auto length = static_cast<double>(row.size());
    const double mean = std::accumulate(row.begin(), row.end(), 0.0) / length;
    double variance = 0;
    for (const double value : row) variance += (value - mean) * (value - mean) / length;
    for (std::size_t i = 0; i < row.size(); ++i) {
      row[i] =
          (row[i] - mean) / std::sqrt(variance + kCaseEpsilon) * (weight.empty() ? 1 : weight[i]) +
          (bias.empty() ? 0 : bias[i]);
    }
    return row;
  }

  Row linear(const std::string& name, const Row& row) const {
    const Row& matrix = arrays.at(name + ".weight");
    Row out = arrays.at(name + ".bias");
    out.resize(matrix.size() / row.size());
    const double* in = row.data();
    const double* weight = matrix.data();
    for (double& sum : out) {
      for (std::size_t i = 0, size = row.size(); i < size; ++i) sum += in[i] * *weight++;
    }
    return out;
  }

  Row gated(Row values, const std::string& name, const Row& z, double factor = 1) const {
    const Row gates = linear(name, z);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] *= factor / (1 + std::exp(-gates[i]));
    return values;
  }
};

}  // namespace

Problem trimul_problem(const std::string& shape) {
  return Problem::parse(builtin_ops().at("trimul"), shape);
}

TrimulCase::TrimulCase(const std::string& shape, std::uint32_t seed)
    : problem_(trimul_problem(shape)) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  for (const Operand& operand : problem_.op().operands(problem_)) {
    const float spread =
        operand.extents.size() == 2 ? 1 / std::sqrt(static_cast<float>(operand.extents[0])) : 1;
    for (float& value : values_[operand.name] = std::vector<float>(operand.elements()))
      value = spread * normal(random);
  }
  for (float& value : values_["mask"]) value = value > -0.5 ? 1 : 0;
  for (float& value : values_["y"]) value = NAN;
}

std::vector<double> TrimulCase::exact() const {
  ExactLayers layers;
  for (const Operand& operand : problem_.op().operands(problem_)) {
    Row& array = layers.arrays[operand.name];
    for (const float value : values_.at(operand.name))
      array.push_back(decoded(encoded(value, operand.type), operand.type));
  }
  const Row& x = layers.arrays["x"];
  const Row& mask = layers.arrays["mask"];
  const i64 n = problem_["n"];
  const i64 dim = problem_["dim"];
  const i64 pairs = problem_["batch"] * n * n;
  std::vector<Row> z;
  std::vector<Row> a;
  std::vector<Row> b;
  for (i64 pair = 0; pair < pairs; ++pair) {
    const Row& row = z.emplace_back(layers.norm("norm", {&x[pair * dim], &x[pair * dim] + dim}));
    const double kept = mask.empty() ? 1 : mask[pair];
    a.push_back(layers.gated(layers.linear("left_proj", row), "left_gate", row, kept));
    b.push_back(layers.gated(layers.linear("right_proj", row), "right_gate", row, kept));
  }

  const bool outgoing = problem_.choice("direction") == "outgoing";
  Row y;
  for (i64 pair = 0; pair < pairs; ++pair) {
    const i64 first = pair / (n * n) * n * n;
    const auto at = [&](i64 own, i64 k) { return first + (outgoing ? own * n + k : k * n + own); };
    Row t(problem_["hidden"]);
    for (i64 k = 0; k < n; ++k) {
      const double* left = a[at(pair / n % n, k)].data();
      const double* right = b[at(pair % n, k)].data();
      for (double& sum : t) sum += *left++ * *right++;
    }
    t = layers.norm("to_out_norm", t);
    const Row out = problem_.choice("gate") == "after"
                        ? layers.gated(layers.linear("to_out", t), "out_gate", z[pair])
                        : layers.linear("to_out", layers.gated(t, "out_gate", z[pair]));
    y.insert(y.end(), out.begin(), out.end());
  }
  if (problem_.choice("residual") == "yes")
    std::transform(y.begin(), y.end(), x.begin(), y.begin(), std::plus());
  return y;
}

std::vector<float> TrimulCase::run(Runtime& runtime, const Plan& plan) const {
  const std::vector<Operand> operands = problem_.op().operands(problem_);
  std::vector<Array> arrays;
  std::vector<Argument> arguments;
  for (const Operand& operand : operands) {
    std::vector<std::uint8_t> bytes;
    for (const float value : values_.at(operand.name)) {
      for (int byte = 0; byte < size_of(operand.type); ++byte)
        bytes.push_back(std::uint64_t{encoded(value, operand.type)} >> 8 * byte);
    }
    arguments.emplace_back(bytes.empty() ? nullptr
                                         : arrays.emplace_back(runtime.device(), bytes).data());
  }
  arguments.back() = Argument::scalar(kCaseEpsilon);
  const auto executable = runtime.bind(plan, operands);
  executable->run({arguments}, nullptr);

  const DType type = problem_.type("dtype");
  if (type == DType::f32) return arrays.front().read<float>();
  std::vector<float> y;
  for (const std::uint16_t bits : arrays.front().read<std::uint16_t>())
    y.push_back(decoded(bits, type));
  return y;
}

std::vector<float> TrimulCase::run(Runtime& runtime, const Config& overrides) const {
  const Op& op = problem_.op();
  const DeviceInfo& device = runtime.device().info();
  const Config config =
      op.space(problem_, device).complete(overrides, op.default_config(problem_, device));
  return run(runtime, op.plan(problem_, config, device));
}

double TrimulCase::error(const std::vector<float>& y) const {
  const double tolerance = problem_.choice("accuracy") == "full" ? 1e-4 : 2e-2;
  const std::vector<double> want = exact();
  double worst = 0;
  for (std::size_t i = 0; i < want.size(); ++i) {
    if (std::isnan(y[i])) return INFINITY;
    worst = std::max(worst, std::abs(y[i] - want[i]) / (tolerance + tolerance * std::abs(want[i])));
  }
  return worst;
}

}  // namespace hone::test
