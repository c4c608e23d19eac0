#include "tests/support/trimul_case.hpp"

#include <cmath>
#include <numeric>
#include <random>

#include "templates/builtin_ops.hpp"
#include "tests/support/testbed.hpp"

namespace hone::test {
namespace {

using Row = std::vector<double>;

Row layer_norm(Row row, const std::vector<float>& weight, const std::vector<float>& bias) {
  const auto length = static_cast<double>(row.size());
  const double mean = std::accumulate(row.begin(), row.end(), 0.0) / length;
  double variance = 0;
  for (const double value : row) variance += (value - mean) * (value - mean) / length;
  for (std::size_t i = 0; i < row.size(); ++i)
    row[i] = (row[i] - mean) / std::sqrt(variance + 1e-5) * weight[i] + bias[i];
  return row;
}

Row linear(const Row& row, const std::vector<float>& matrix) {
  Row out(matrix.size() / row.size());
  const double* in = row.data();
  const float* weight = matrix.data();
  for (double& sum : out) {
    for (std::size_t i = 0, size = row.size(); i < size; ++i) sum += in[i] * *weight++;
  }
  return out;
}

Row gated(Row values, const Row& gates, double factor) {
  for (std::size_t i = 0; i < values.size(); ++i) values[i] *= factor / (1 + std::exp(-gates[i]));
  return values;
}

}  // namespace

TrimulCase::TrimulCase(const std::string& shape, std::uint32_t seed)
    : problem_(Problem::parse(builtin_ops().at("trimul"), shape)) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  for (const hone::Operand& operand : problem_.op().operands(problem_)) {
    const float spread =
        operand.extents.size() == 2 ? 1 / std::sqrt(static_cast<float>(operand.extents[0])) : 1;
    for (float& value : values_.emplace_back(operand.bytes() / 4)) value = spread * normal(random);
  }
  for (float& value : values_[kMask]) value = value > -0.5 ? 1 : 0;
  values_[kY].assign(values_[kY].size(), NAN);
}

std::vector<double> TrimulCase::exact() const {
  const i64 n = problem_["n"];
  const i64 dim = problem_["dim"];
  const i64 pairs = problem_["batch"] * n * n;
  std::vector<Row> z;
  std::vector<Row> a;
  std::vector<Row> b;
  for (i64 pair = 0; pair < pairs; ++pair) {
    const float* x = &values_[kX][pair * dim];
    const Row& row =
        z.emplace_back(layer_norm({x, x + dim}, values_[kNormWeight], values_[kNormBias]));
    const double mask = values_[kMask].empty() ? 1 : values_[kMask][pair];
    a.push_back(gated(linear(row, values_[kLeftProj]), linear(row, values_[kLeftGate]), mask));
    b.push_back(gated(linear(row, values_[kRightProj]), linear(row, values_[kRightGate]), mask));
  }
  const bool outgoing = problem_.choice("direction") == "outgoing";
  std::vector<double> y;
  for (i64 pair = 0; pair < pairs; ++pair) {
    const i64 first = pair / (n * n) * n * n;
    const auto at = [&](i64 own, i64 k) { return first + (outgoing ? own * n + k : k * n + own); };
    Row t(problem_["hidden"]);
    for (i64 k = 0; k < n; ++k) {
      const double* left = a[at(pair / n % n, k)].data();
      const double* right = b[at(pair % n, k)].data();
      for (double& sum : t) sum += *left++ * *right++;
    }
    const Row normed = layer_norm(t, values_[kOutNormWeight], values_[kOutNormBias]);
    const Row out = linear(gated(normed, linear(z[pair], values_[kOutGate]), 1), values_[kToOut]);
    y.insert(y.end(), out.begin(), out.end());
  }
  return y;
}

std::vector<float> TrimulCase::run(Runtime& runtime, const Plan& plan) const {
  std::vector<Array> arrays;
  std::vector<Argument> arguments;
  for (const std::vector<float>& values : values_) {
    arguments.emplace_back(values.empty() ? nullptr
                                          : arrays.emplace_back(runtime.device(), values).data());
  }
  const auto executable = runtime.bind(plan, problem_.op().operands(problem_));
  executable->run({arguments}, nullptr);
  return arrays.front().read<float>();
}

std::vector<float> TrimulCase::run(Runtime& runtime, const Config& overrides) const {
  const Op& op = problem_.op();
  const DeviceInfo& device = runtime.device().info();
  const Config config =
      op.space(problem_, device).complete(overrides, op.default_config(problem_, device));
  return run(runtime, op.plan(problem_, config, device));
}

double TrimulCase::error(const std::vector<float>& y) const {
  const std::vector<double> want = exact();
  double worst = 0;
  for (std::size_t i = 0; i < want.size(); ++i) {
    if (std::isnan(y[i])) return INFINITY;
    worst = std::max(worst, std::abs(y[i] - want[i]) / (2e-2 + 2e-2 * std::abs(want[i])));
  }
  return worst;
}

}  // namespace hone::test
