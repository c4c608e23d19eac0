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
  const hone::TrimulShape shape{.n = 4, .dim = 8, .hidden = 8};
  const hone::Buffer packed(dispatcher, hone::packed_trimul_bytes(dispatcher, shape));
  hone::pack_trimul(dispatcher, shape, {packed.data()},
                    {one, one, one, one, one, one, one, one, one, one});
  std::vector<float> again(y.size());
  hone::trimul(dispatcher, shape, again.data(), one, nullptr,
               hone::PackedTrimulWeights{packed.data()});
  std::printf("y = %g with a %s config\n", y.back(), to_string(ran.choice().origin).data());
  return again == y && y.back() > 7.98F && y.back() < 8.01F &&
         ran.choice().origin == hone::Origin::tuned && ran.choice().config == tuned.config &&
         refuses_an_illegal_shape(dispatcher);
}

/// With x of ones, each output gate is sigmoid(8) and each column of the norm of t is 1. So with dy
/// of ones, each weight of the output projection has that gate as its gradient, once for each pair.
bool trains() {
  const hone::Dispatcher dispatcher({.device = hone::DeviceId::host()});
  const hone::TrimulShape shape{.n = 4, .dim = 8, .hidden = 8};
  const std::vector<float> ones(4UL * 4 * 8, 1);
  const float* one = ones.data();
  const hone::TrimulWeights weights{one, one, one, one, one, one, one, one, one, one};
  const hone::Buffer saved(dispatcher, hone::saved_trimul_bytes(shape));
  std::vector<float> y(ones.size());
  hone::trimul_saving(dispatcher, shape, y.data(), {saved.data()}, one, nullptr, weights);
  std::vector<std::vector<float>> of(7, y);
  const auto is_right = [&](hone::SavedTrimul given) {
    of[5].assign(y.size(), 0);
    hone::trimul_backward(dispatcher, shape, of[6].data(),
                          {.left_proj = of[0].data(),
                           .right_proj = of[1].data(),
                           .left_gate = of[2].data(),
                           .right_gate = of[3].data(),
                           .out_gate = of[4].data(),
                           .to_out = of[5].data()},
                          one, one, nullptr, weights, given);
    return std::abs(of[5][63] - 16 / (1 + std::exp(-8.0F))) < 0.02F;
  };
  return is_right({saved.data()}) && is_right({});
}

/// Its one layer adds nothing and every norm gives ones, so every logit is C.
bool runs_a_model() {
  constexpr hone::i64 kWidth = 64;
  const std::vector<float> ones(kWidth * kWidth, 1);
  std::vector<hone::NamedTensor> tensors;
  const auto add = [&](const std::string& prefix, std::initializer_list<const char*> names,
                       const std::vector<hone::i64>& extents, const float* data) {
    for (const char* name : names)
      tensors.push_back({prefix + name, hone::DType::f32, extents, data});
  };
  const std::vector<float> zeros(ones.size());
  for (const char* norm :
       {"ln_out", "blocks.0.ln0", "blocks.0.ln1", "blocks.0.ln2", "blocks.0.att.ln_x"})
    add(norm, {".weight", ".bias"}, {kWidth}, ones.data());
  add("", {"emb.weight", "head.weight"}, {3, kWidth}, ones.data());
  add("blocks.0.att.", {"x_r", "x_w", "x_k", "x_v", "x_a", "x_g", "w0", "a0", "k_k", "k_a", "r_k"},
      {kWidth}, zeros.data());
  add("blocks.0.att.",
      {"w1", "w2", "a1", "a2", "g1", "g2", "receptance.weight", "key.weight", "value.weight",
       "output.weight"},
      {kWidth, kWidth}, zeros.data());
  add("blocks.0.ffn.", {"key.weight", "value.weight"}, {kWidth, kWidth}, zeros.data());
  add("blocks.0.ffn.", {"x_k"}, {kWidth}, zeros.data());
  const hone::rwkv7::Model model(hone::Dispatcher({.device = hone::DeviceId::host()}), tensors);
  hone::rwkv7::State state = model.state(3);
  const std::array<hone::NamedTensor, 1> tuned = {
      {{"blocks.0.att.time_state", hone::DType::f32, {1, kWidth, kWidth}, ones.data()}}};
  return model.with_tuned_state(tuned).state(2).save(1).back() == 1 &&
         model.forward({{0, 1}, {2}}, state, {2, 0}) == std::vector<float>(6, kWidth) &&
         state.save(2)[0] == 1 && state.save(1)[0] == 0 &&
         model.generate({{2}}, {.max_tokens = 2, .sampling = {.temperature = 0}}).at(0) ==
             std::vector<hone::i64>{0, 0};
}

bool runs_the_other_workloads() {
  const hone::Dispatcher dispatcher({.device = hone::DeviceId::host()});
  std::array<float, 4> a = {3, -1, 4, -1};
  float tau = 0;
  hone::geqrf(dispatcher, {.m = 2, .n = 1, .leading = 2}, a.data(), &tau, a.data());
  const std::array<double, 2> column = {3, 4};
  double r = 0;
  hone::qr(dispatcher, {.m = 2, .n = 1}, hone::QrMode::r, nullptr, &r, column.data());

  // Threes in fp16, at an address that is not aligned for a vector.
  const std::vector<std::uint16_t> x(10, 0x4200);
  std::vector<std::uint16_t> y(9);
  hone::rwkv7::relu_square(dispatcher, {.channels = 9}, y.data(), &x[1]);
  return std::abs(a[0] + 5) < 1e-6F && std::abs(tau - 1.6F) < 1e-6F && std::abs(r + 5) < 1e-14 &&
         y.back() == 0x4880;
}

/// x is zero, so every normalised value is the norm's bias of 1.
bool runs_the_pair_layers() {
  constexpr hone::DType kFloat = hone::DType::f32;
  const hone::Dispatcher dispatcher({.device = hone::DeviceId::host()});
  const std::vector<float> zeros(128);
  const std::vector<float> ones(128, 1);
  const float* zero = zeros.data();
  const float* one = ones.data();
  const auto is_near = [](float given, float wanted) { return std::abs(given - wanted) < 1e-3F; };
  std::vector<float> v(32, 3);
  v[0] = 100;
  const std::array<std::uint8_t, 2> mask = {0, 1};
  std::vector<float> y(32);
  hone::triangle_attention(dispatcher, {.n = 1, .heads = 1, .keys = 2, .width = 16, .type = kFloat},
                           y.data(), zero, one, v.data(), zero, mask.data());
  if (!is_near(y[0], 3)) return false;
  // v is 8 and the gate a half, in each of 16 channels.
  hone::triangle_attention_update(
      dispatcher, {.n = 2, .dim = 8, .heads = 1, .width = 16, .type = kFloat}, y.data(), zero,
      nullptr, {{nullptr, one}, {zero}, {zero}, {zero}, {one}, {zero}, {one}, kFloat});
  if (!is_near(y[31], 64)) return false;
  hone::transition(dispatcher, {.rows = 4, .dim = 8, .hidden = 8, .type = kFloat}, y.data(), zero,
                   nullptr,
                   {.norm = {nullptr, one}, .up = {one}, .down = {one, one}, .type = kFloat});
  return is_near(y[31], 65);
}

}  // namespace

int main() {
  try {
    const bool works = tunes_and_dispatches() && trains() && runs_the_other_workloads() &&
                       runs_a_model() && runs_the_pair_layers();
    return works ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
