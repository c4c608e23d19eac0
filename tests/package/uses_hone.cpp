// Tunes and dispatches through the public API alone. Exits with 0 if all is as documented.

#include <cmath>
#include <cstdio>
#include <hone/hone.hpp>
#include <vector>

namespace {

bool refuses_an_illegal_shape(const hone::Dispatcher& dispatcher) {
  try {
    hone::prepare_trimul(dispatcher, {.n = 4, .dim = 7, .hidden = 8});
  } catch (const hone::Error& error) {
    return error.kind() == hone::ErrorKind::invalid_argument;
  }
  return false;
}

bool tunes_and_dispatches() {
  const hone::DeviceId host = hone::DeviceId::host();
  const hone::TuneResult tuned = hone::tune("trimul", {{"n", 4}, {"dim", 8}, {"hidden", 8}},
                                            {.device = host, .evaluations = 1});

  // With all ones, t is the same in every channel, so its norm is the bias and y is 8 sigmoid(8).
  const std::vector<float> ones(4UL * 4 * 8, 1);
  const float* one = ones.data();
  std::vector<float> y(ones.size());
  const hone::Dispatcher dispatcher({.device = host});
  const hone::Prepared ran =
      hone::trimul(dispatcher, {.n = 4, .dim = 8, .hidden = 8}, y.data(), one, nullptr,
                   {one, one, one, one, one, one, one, one, one, one});
  std::printf("y = %g with a %s config\n", y.back(), to_string(ran.choice().origin).data());
  return y.back() > 7.98F && y.back() < 8.01F && ran.choice().origin == hone::Origin::tuned &&
         ran.choice().config == tuned.config && refuses_an_illegal_shape(dispatcher);
}

bool runs_the_other_workloads() {
  const hone::Dispatcher dispatcher({.device = hone::DeviceId::host()});
  std::array<float, 4> a = {3, -1, 4, -1};
  float tau = 0;
  hone::geqrf(dispatcher, {.m = 2, .n = 1, .leading = 2}, a.data(), &tau, a.data());

  // Threes in fp16, at an address that is not aligned for a vector.
  const std::vector<std::uint16_t> x(10, 0x4200);
  std::vector<std::uint16_t> y(9);
  hone::rwkv7::relu_square(dispatcher, {.channels = 9}, y.data(), &x[1]);
  return std::abs(a[0] + 5) < 1e-6F && std::abs(tau - 1.6F) < 1e-6F && y.back() == 0x4880;
}

}  // namespace

int main() {
  try {
    return tunes_and_dispatches() && runs_the_other_workloads() ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
