#include "templates/rwkv7/pointwise/op.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "core/config.hpp"

namespace hone::rwkv7_op {
namespace {

std::vector<Suite> pointwise_suites(const PointwiseKernel& kernel) {
  const char* width = kernel.function == "relu_square" ? "ffn=16384" : "channels=4096";
  Suite standard{"standard", {}};
  for (const char* rows : {"batch=1,tokens=1", "batch=64,tokens=1", "batch=1,tokens=1024"}) {
    standard.shapes.push_back(fmt::format("{},{}", rows, width));
  }
  return {standard, {"small", {"batch=2,tokens=3,channels=192"}}};
}

// A short call is all latency, which is least when each thread has little to do and every SM has a
// block. A function of one array is so light that more threads, in larger blocks, still pay.
Config pointwise_default(const PointwiseKernel& kernel, const Sizes& sizes) {
  constexpr i64 kUsualSms = 128;
  constexpr i64 kElementsOfOneWave = kUsualSms * 2048 * 8;
  const bool is_light = !kernel.function.empty();
  const auto for_each_of = [&](i64 count, int least, int most) {
    const auto share = std::clamp<i64>(ceil_div(sizes.elements(), count), least, most);
    return static_cast<int>(std::bit_ceil(static_cast<unsigned>(share)));
  };
  // Further rows save loads of the weights, which counts only once the blocks run in waves.
  const bool is_long = sizes.elements() > kElementsOfOneWave;
  const int items = is_long ? kernel.items : 1;
  const bool is_spread = kernel.has_many_outputs && !is_long;
  const int vector = for_each_of(i64{is_light ? 1024 : 512} * kUsualSms,
                                 is_light || is_spread ? 2 : 4, is_spread ? 4 : kernel.vector);
  const int least_threads = is_light ? 256 : 128;
  Config config = {
      {"VECTOR", vector},
      {"ITEMS", items},
      {"THREADS", for_each_of(i64{vector} * items * kUsualSms, least_threads, 2 * least_threads)},
      {"START", "prefetch"}};
  if (kernel.has_sigmoid) config["PRECISION"] = "fine";
  return config;
}

Launch pointwise_launch(const PointwiseKernel& kernel, const Sizes& sizes, const Config& config,
                        bool is_aligned, std::vector<KernelArgument> arguments) {
  const int vector = integer(config, "VECTOR");
  const int items = integer(config, "ITEMS");
  const int threads = integer(config, "THREADS");
  const i64 width = kernel.function.empty() ? sizes.channels : i64{threads} * vector;
  const bool is_whole = is_aligned && width % vector == 0 && sizes.elements() % vector == 0;
  const i64 shares = ceil_div(ceil_div(sizes.elements(), width), items) * ceil_div(width, vector);
  arguments.insert(arguments.end(),
                   {sizes.elements(), static_cast<int>(width), static_cast<int>(sizes.tokens)});
  return {.kernel =
              rwkv7_kernel("pointwise/kernels/" + kernel.file, kernel.name, sizes.type,
                           {{"VECTOR", vector},
                            {"ITEMS", items},
                            {"WHOLE", is_whole ? 1 : 0},
                            {"PREFETCH", text(config, "START") == "prefetch" ? 1 : 0},
                            {"PRECISION", kernel.has_sigmoid ? text(config, "PRECISION") : "fine"},
                            {"FUNCTION", kernel.function.empty() ? "tanh" : kernel.function}}),
          .grid = {ceil_div(shares, threads)},
          .block = {threads},
          .arguments = std::move(arguments),
          .dependent = text(config, "START") != "after"};
}

}  // namespace

PointwiseOp::PointwiseOp(const Declaration& declaration, PointwiseKernel kernel)
    : BaseOp(declaration, fields_of(kernel), pointwise_suites(kernel)),
      kernel_(std::move(kernel)) {}

std::vector<Field> PointwiseOp::fields_of(const PointwiseKernel& kernel) {
  std::vector<Field> fields =
      fields_with(kernel.is_by_head ? kHead : 1, false,
                  {Field::choice("alignment", "vector if every operand is aligned to 16 bytes",
                                 {"vector", "element"})});
  Field& channels = fields[2];
  Field& ffn = fields[3];
  if (!kernel.function.empty()) channels.max = ffn.max = i64{1} << 33;
  // In a model its rows have F elements, so either field may give their length.
  if (kernel.function == "relu_square") {
    channels.default_field = "ffn";
    channels.is_ignored = true;
    ffn.description = "the length of a row";
    ffn.default_factor = 1;
    ffn.is_ignored = false;
  }
  return fields;
}

Space PointwiseOp::space(const Problem& problem, const DeviceInfo& /*device*/) const {
  Space space{{{"VECTOR", "", "neighbouring elements in one access", {2, 4, 8}},
               {"ITEMS", "", "rows for each thread", {1, 2, 4}},
               {"THREADS", "", "in a block", {64, 128, 256, 512}},
               {"START",
                "",
                "after the previous kernel, or with PDL, or that with a prefetch",
                {"after", "early", "prefetch"}}}};
  if (kernel_.has_sigmoid) {
    space.parameters.push_back(
        {"PRECISION", "", "rough uses the tanh instruction", {"fine", "rough"}, true});
  }
  space.constraints.push_back(
      {"a thread's number fits 32 bits",
       [elements = Sizes::of(problem).elements()](const Config& config) {
         return elements / (i64{integer(config, "VECTOR")} * integer(config, "ITEMS")) <= i64{1}
                                                                                              << 31;
       }});
  return space;
}

Config PointwiseOp::default_config(const Problem& problem, const DeviceInfo& /*device*/) const {
  return pointwise_default(kernel_, Sizes::of(problem));
}

Plan PointwiseOp::plan(const Problem& problem, const Config& config,
                       const DeviceInfo& /*device*/) const {
  Plan plan;
  plan.add("all", pointwise_launch(kernel_, Sizes::of(problem), config,
                                   problem.choice("alignment") == "vector", operand_refs()));
  return plan;
}

Launch PointwiseOp::default_launch(const PointwiseKernel& kernel, const Sizes& sizes,
                                   std::vector<KernelArgument> arrays) {
  return pointwise_launch(kernel, sizes, pointwise_default(kernel, sizes), true, std::move(arrays));
}

}  // namespace hone::rwkv7_op
