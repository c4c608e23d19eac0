// The RWKV-7 inference operators. Outputs come first, then the arguments in the manual's order.
// Arrays are contiguous, and of Sizes::type unless a comment says otherwise. Each call returns what
// it ran, whose choice() says why.
#pragma once

#include <array>
#include <cstdint>

#include "hone/dispatcher.hpp"

namespace hone::rwkv7 {

enum class Type { f16, bf16 };

/// Of wkv's state: fp32, or the same as everything else.
enum class StateType { f32, half };

struct Sizes {
  std::int64_t batch = 1;
  std::int64_t tokens = 1;
  std::int64_t channels = 0;
  std::int64_t ffn = 4 * channels;
  Type type = Type::f16;
  double density = 0.12;  ///< The share of activations that are not zero. It affects only speed.
};

using In = const void*;
using Out = void*;

namespace detail {

constexpr std::string_view name_of(Type type) { return type == Type::f16 ? "f16" : "bf16"; }

inline Prepared run(const Dispatcher& dispatcher, std::string_view op, Shape shape,
                    std::initializer_list<Argument> operands, const RunOptions& options) {
  Prepared prepared = dispatcher.prepare(op, shape);
  prepared.run(operands, options);
  return prepared;
}

inline Prepared pointwise(const Dispatcher& dispatcher, std::string_view op, const Sizes& sizes,
                          std::initializer_list<Argument> operands, const RunOptions& options) {
  std::uint64_t addresses = 0;
  for (const Argument operand : operands) addresses |= operand.bits();
  return run(dispatcher, op,
             {{"batch", sizes.batch},
              {"tokens", sizes.tokens},
              {"channels", sizes.channels},
              {"dtype", name_of(sizes.type)},
              {"alignment", addresses % 16 == 0 ? "vector" : "element"}},
             operands, options);
}

inline Prepared product(const Dispatcher& dispatcher, std::string_view op, const Sizes& sizes,
                        std::initializer_list<Argument> operands, const RunOptions& options) {
  return run(dispatcher, op,
             {{"batch", sizes.batch},
              {"tokens", sizes.tokens},
              {"channels", sizes.channels},
              {"ffn", sizes.ffn},
              {"density", sizes.density},
              {"dtype", name_of(sizes.type)}},
             operands, options);
}

inline Prepared recurrence(const Dispatcher& dispatcher, std::string_view op, const Sizes& sizes,
                           StateType state_type, std::initializer_list<Argument> operands,
                           const RunOptions& options) {
  return run(dispatcher, op,
             {{"batch", sizes.batch},
              {"tokens", sizes.tokens},
              {"channels", sizes.channels},
              {"dtype", name_of(sizes.type)},
              {"state", state_type == StateType::f32 ? "f32" : "half"}},
             operands, options);
}

}  // namespace detail

/// Both arrays are in the order r, w, k, v, a, g.
inline Prepared tmix_mix6(const Dispatcher& dispatcher, const Sizes& sizes,
                          const std::array<Out, 6>& out, In x, Out shift_state,
                          const std::array<In, 6>& weights, const RunOptions& options = {}) {
  return detail::pointwise(dispatcher, "rwkv7.tmix_mix6", sizes,
                           {out[0], out[1], out[2], out[3], out[4], out[5], x, shift_state,
                            weights[0], weights[1], weights[2], weights[3], weights[4], weights[5]},
                           options);
}

/// Given both `x` and `shift_state`, it also leaves x's last token there.
inline Prepared tmix_kk_a_gate(const Dispatcher& dispatcher, const Sizes& sizes, Out new_k,
                               Out neg_u, Out u_a, In k, In k_k, In a0, In a12, In k_a,
                               In x = nullptr, Out shift_state = nullptr,
                               const RunOptions& options = {}) {
  return detail::pointwise(dispatcher, "rwkv7.tmix_kk_a_gate", sizes,
                           {new_k, neg_u, u_a, k, k_k, a0, a12, k_a, x, shift_state}, options);
}

inline Prepared tmix_vres_gate(const Dispatcher& dispatcher, const Sizes& sizes, Out out, In v,
                               In v_first, In v0, In v12, const RunOptions& options = {}) {
  return detail::pointwise(dispatcher, "rwkv7.tmix_vres_gate", sizes, {out, v, v_first, v0, v12},
                           options);
}

/// `state` is [batch, channels / 64, 64, 64]. All arrays are aligned to 16 bytes.
inline Prepared wkv(const Dispatcher& dispatcher, const Sizes& sizes, Out out, In r, In d, In k,
                    In v, In neg_u, In u_a, Out state, StateType state_type,
                    const RunOptions& options = {}) {
  return detail::recurrence(dispatcher, "rwkv7.wkv", sizes, state_type,
                            {out, r, d, k, v, neg_u, u_a, state}, options);
}

/// wkv on the tensor cores, for long sequences. Its bits depend on how the tokens are split into
/// calls.
inline Prepared chunked_wkv(const Dispatcher& dispatcher, const Sizes& sizes, Out out, In r, In d,
                            In k, In v, In neg_u, In u_a, Out state, StateType state_type,
                            const RunOptions& options = {}) {
  return detail::recurrence(dispatcher, "rwkv7.chunked_wkv", sizes, state_type,
                            {out, r, d, k, v, neg_u, u_a, state}, options);
}

inline Prepared tmix_lnx_rkvres_xg(const Dispatcher& dispatcher, const Sizes& sizes, Out out, In x,
                                   In r, In k, In v, In r_k, In weight, In bias, In g,
                                   const RunOptions& options = {}) {
  return detail::pointwise(dispatcher, "rwkv7.tmix_lnx_rkvres_xg", sizes,
                           {out, x, r, k, v, r_k, weight, bias, g}, options);
}

inline Prepared cmix_mix(const Dispatcher& dispatcher, const Sizes& sizes, Out out, In x,
                         Out shift_state, In x_k, const RunOptions& options = {}) {
  return detail::pointwise(dispatcher, "rwkv7.cmix_mix", sizes, {out, x, shift_state, x_k},
                           options);
}

/// In these three, `key` and `value` are [ffn, channels], and all arrays are aligned to 16 bytes.
inline Prepared cmix_down(const Dispatcher& dispatcher, const Sizes& sizes, Out out, In act,
                          In value, const RunOptions& options = {}) {
  return detail::product(dispatcher, "rwkv7.cmix_down", sizes, {out, act, value}, options);
}

inline Prepared cmix_down_relu(const Dispatcher& dispatcher, const Sizes& sizes, Out out, In pre,
                               In value, const RunOptions& options = {}) {
  return detail::product(dispatcher, "rwkv7.cmix_down_relu", sizes, {out, pre, value}, options);
}

inline Prepared cmix(const Dispatcher& dispatcher, const Sizes& sizes, Out out, In x,
                     Out shift_state, In x_k, In key, In value, const RunOptions& options = {}) {
  return detail::product(dispatcher, "rwkv7.cmix", sizes, {out, x, shift_state, x_k, key, value},
                         options);
}

/// `x` has Sizes::channels columns, as in the next three.
inline Prepared relu_square(const Dispatcher& dispatcher, const Sizes& sizes, Out out, In x,
                            const RunOptions& options = {}) {
  return detail::pointwise(dispatcher, "rwkv7.relu_square", sizes, {out, x}, options);
}

inline Prepared act_tanh(const Dispatcher& dispatcher, const Sizes& sizes, Out out, In x,
                         const RunOptions& options = {}) {
  return detail::pointwise(dispatcher, "rwkv7.act_tanh", sizes, {out, x}, options);
}

inline Prepared act_sigmoid(const Dispatcher& dispatcher, const Sizes& sizes, Out out, In x,
                            const RunOptions& options = {}) {
  return detail::pointwise(dispatcher, "rwkv7.act_sigmoid", sizes, {out, x}, options);
}

inline Prepared add_vec(const Dispatcher& dispatcher, const Sizes& sizes, Out out, In x, In vec,
                        const RunOptions& options = {}) {
  return detail::pointwise(dispatcher, "rwkv7.add_vec", sizes, {out, x, vec}, options);
}

}  // namespace hone::rwkv7
