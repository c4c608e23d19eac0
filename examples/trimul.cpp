// Runs one TriMul through the dispatcher, and says which config it picked.
//
//   trimul_example [cuda|cuda:N|host] [N] [DIM] [HIDDEN]

#include <cmath>
#include <cstdio>
#include <hone/hone.hpp>
#include <random>
#include <string>
#include <vector>

namespace {

/// Keeps arrays of random numbers on the device. Memory from cudaMalloc would do as well.
class RandomArrays {
 public:
  explicit RandomArrays(const hone::Dispatcher& dispatcher) : dispatcher_(dispatcher) {}

  const float* make(std::int64_t count, double spread = 1) {
    std::normal_distribution<float> normal(0, static_cast<float>(spread));
    std::vector<float> values(count);
    for (float& value : values) value = normal(random_);
    const hone::Buffer& buffer = buffers_.emplace_back(dispatcher_, count * sizeof(float));
    buffer.upload(values.data(), buffer.size());
    return buffer.data<float>();
  }

 private:
  const hone::Dispatcher& dispatcher_;
  std::mt19937 random_{0};
  std::vector<hone::Buffer> buffers_;
};

void run(hone::DeviceId device, const hone::TrimulShape& shape) {
  const hone::Dispatcher dispatcher({.device = device});
  // This checks the shape and does the compiling. A call would do the same, the first time.
  const hone::Choice choice = hone::prepare_trimul(dispatcher, shape).choice();

  RandomArrays arrays(dispatcher);
  const auto matrix = [&] {
    return arrays.make(shape.dim * shape.hidden, 1 / std::sqrt(shape.dim));
  };
  const hone::TrimulWeights weights{.norm_weight = arrays.make(shape.dim),
                                    .norm_bias = arrays.make(shape.dim),
                                    .left_proj = matrix(),
                                    .right_proj = matrix(),
                                    .left_gate = matrix(),
                                    .right_gate = matrix(),
                                    .out_gate = matrix(),
                                    .to_out_norm_weight = arrays.make(shape.hidden),
                                    .to_out_norm_bias = arrays.make(shape.hidden),
                                    .to_out = matrix()};
  const std::int64_t count = shape.batch * shape.n * shape.n * shape.dim;
  const hone::Buffer y(dispatcher, count * sizeof(float));

  hone::trimul(dispatcher, shape, y.data<float>(), arrays.make(count), /*mask=*/nullptr, weights);

  float first[3];
  y.download(first, sizeof first);
  std::printf("config (%s): %s\n", std::string(to_string(choice.origin)).c_str(),
              hone::to_string(choice.config).c_str());
  std::printf("y[0,0,0,:3] = %.4f %.4f %.4f\n", first[0], first[1], first[2]);
}

}  // namespace

int main(int count, char** words) {
  const auto word = [&](int index, const char* otherwise) {
    return index < count ? words[index] : otherwise;
  };
  try {
    run(hone::DeviceId::parse(word(1, "cuda")), {.n = std::stoll(word(2, "256")),
                                                 .dim = std::stoll(word(3, "128")),
                                                 .hidden = std::stoll(word(4, "128"))});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
