// Describes an op in C++, as hone's own workloads are, then tunes it and calls it.
//
//   own_op_example [cuda|host]

#include <hone/hone.hpp>
#include <hone/op/steps.hpp>
#include <iostream>

namespace {

constexpr const char* kSource = R"(
__global__ void square(float* y, const float* x, int n) {
  const int first = (blockIdx.x * blockDim.x + threadIdx.x) * ITEMS;
  for (int i = first; i < min(first + ITEMS, n); ++i) y[i] = x[i] * x[i];
})";

class Square final : public hone::Op {
 public:
  Square() : Op("square", "y = x^2", {{.name = "n", .max = 1 << 30}}, {{"standard", {"n=1000"}}}) {
    declare({{{"y", hone::Role::out, hone::DType::f32, {"n"}},
              {"x", hone::Role::in, hone::DType::f32, {"n"}}}});
  }

  hone::Space space(const hone::Problem& /*problem*/,
                    const hone::DeviceInfo& /*device*/) const override {
    return {{{"ITEMS", "", "for each thread", {1, 4}}}};
  }

  hone::Config default_config(const hone::Problem& /*problem*/,
                              const hone::DeviceInfo& /*device*/) const override {
    return {{"ITEMS", 1}};
  }

  hone::Plan plan(const hone::Problem& problem, const hone::Config& config,
                  const hone::DeviceInfo& /*device*/) const override {
    return squares(kY, problem["n"], config);
  }

  // The checks see two more operands. A real op's reference would not be one of its own configs.
  std::vector<hone::Check> checks(const hone::Problem& problem) const override {
    const hone::Ref expected{2};
    const hone::Ref score{3};
    const hone::i64 n = problem["n"];
    hone::Check check{.name = "normal input",
                      .reference = squares(expected, n, {{"ITEMS", 1}}),
                      .expected_bytes = 4 * n};
    check.fill.add("fill", hone::fill_step(kX, hone::DType::f32, n, {}, 1));
    check.measure.add("measure",
                      hone::compare_step(kY, hone::DType::f32, expected, n, {0, 1e-6F}, score));
    return {check};
  }

  std::vector<hone::StageCost> cost(const hone::Problem& problem) const override {
    return {{"square", 8.0 * static_cast<double>(problem["n"])}};
  }

 private:
  static constexpr hone::Ref kY{0};
  static constexpr hone::Ref kX{1};

  hone::Plan squares(hone::Ref out, hone::i64 n, const hone::Config& config) const {
    hone::Plan plan;
    plan.add(
        "square",
        hone::Launch{.kernel = {sources_, "square.cu", "square", config},
                     .grid = {hone::ceil_div(n, 128 * std::get<hone::i64>(config.at("ITEMS")))},
                     .block = {128},
                     .arguments = {out, kX, static_cast<int>(n)}});
    return plan;
  }

  std::shared_ptr<const hone::SourceTree> sources_ = std::make_shared<hone::SourceTree>(
      std::vector<hone::SourceTree::File>{{"square.cu", kSource}});
};

}  // namespace

int main(int argc, char** argv) try {
  const hone::Op& square = hone::register_op(std::make_unique<Square>());
  hone::serve_if_worker(argc, argv);

  const hone::DeviceId device = hone::DeviceId::parse(argc > 1 ? argv[1] : "cuda");
  const hone::TuneResult tuned = hone::tune(square, {{"n", 1000}}, {.device = device});

  const hone::Dispatcher dispatcher({.device = device});
  std::vector<float> values(1000, 3);
  const hone::Buffer x(dispatcher, 4 * values.size());
  const hone::Buffer y(dispatcher, x.size());
  x.upload(values.data(), x.size());
  const hone::Prepared prepared = dispatcher.prepare(square, {{"n", 1000}});
  prepared.run(std::array<hone::Argument, 2>{y.data(), x.data()});
  y.download(values.data(), y.size());
  std::cout << tuned.trials.size() << " trials; the " << to_string(prepared.choice().origin)
            << " config gives " << values.back() << '\n';
  return 0;
} catch (const hone::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
