"""RWKV-7 inference: a whole Model, and its operators.

An operator's arrays are all float16 or all bfloat16, and its sums are in float32.

Activations are [B, T, C], though an operator with no state takes any leading dimensions. A vector
of weights has C elements in any shape. States are updated in place. s() is the sigmoid, and `prev`
is the token before, which for the first is shift_state [B, C].

A JAX array cannot be updated, so there an operator with a state returns (outputs..., new state).
"""

from typing import Any, TypeVar

from hone._calls import call, one_or_all
from hone._eager import BUILT_IN
from hone.rwkv7._model import DENSITY, Model
from hone.rwkv7._sampling import sample
from hone.rwkv7._state import State

Array = TypeVar("Array")


def tmix_mix6(
    x: Array,
    shift_state: Array,
    x_r: Array,
    x_w: Array,
    x_k: Array,
    x_v: Array,
    x_a: Array,
    x_g: Array,
) -> tuple[Array, ...]:
    """x + (prev - x) weight, for each of the six. It leaves the last token in shift_state."""
    return tuple(call("rwkv7.tmix_mix6", x, shift_state, x_r, x_w, x_k, x_v, x_a, x_g))


def tmix_kk_a_gate(
    k: Array,
    k_k: Array,
    a0: Array,
    a12: Array,
    k_a: Array,
    *,
    x: Array | None = None,
    shift_state: Array | None = None,
) -> tuple[Array, ...]:
    """k (1 + (a - 1) k_a), -u and u a, where a = s(a0 + a12) and u is k k_k normalised by head.

    Given x and shift_state, it also leaves x's last token there.
    """
    if (x is None) != (shift_state is None):
        raise TypeError("x and shift_state go together, but only one of them is given")
    return tuple(call("rwkv7.tmix_kk_a_gate", k, k_k, a0, a12, k_a, x, shift_state))


def tmix_vres_gate(v: Array, v_first: Array, v0: Array, v12: Array) -> Array:
    """v + (v_first - v) s(v0 + v12)."""
    return call("rwkv7.tmix_vres_gate", v, v_first, v0, v12)[0]


def wkv(r: Array, d: Array, k: Array, v: Array, neg_u: Array, u_a: Array, state: Array) -> Any:
    """S r for each token, after S = S diag(w) + (S neg_u) u_a' + v k' in each head.

    w = exp(-exp(-0.5) s(d)). `state` holds S as [B, C/64, 64 value, 64 key], in float32 or like r.
    """
    return one_or_all(call("rwkv7.wkv", r, d, k, v, neg_u, u_a, state))


def chunked_wkv(
    r: Array, d: Array, k: Array, v: Array, neg_u: Array, u_a: Array, state: Array
) -> Any:
    """wkv on the tensor cores, for long sequences.

    Its bits depend on how the tokens are split into calls, and a float32 state is only as accurate
    as float16 outputs are.
    """
    return one_or_all(call("rwkv7.chunked_wkv", r, d, k, v, neg_u, u_a, state))


def tmix_lnx_rkvres_xg(
    x: Array, r: Array, k: Array, v: Array, r_k: Array, weight: Array, bias: Array, g: Array
) -> Array:
    """(x normalised by head, times weight, plus bias, plus v times the head's sum of r k r_k) g."""
    return call("rwkv7.tmix_lnx_rkvres_xg", x, r, k, v, r_k, weight, bias, g)[0]


def cmix_mix(x: Array, shift_state: Array, x_k: Array) -> Any:
    """x + (prev - x) x_k. It leaves the last token in shift_state."""
    return one_or_all(call("rwkv7.cmix_mix", x, shift_state, x_k))


def cmix_down(act: Array, value: Array, *, density: float = DENSITY) -> Array:
    """act @ value, where value is [F, C] and finite.

    `density` is the share of `act` that is expected not to be zero. It affects only speed.
    """
    return call("rwkv7.cmix_down", act, value, density=density)[0]


def cmix_down_relu(pre: Array, value: Array, *, density: float = DENSITY) -> Array:
    """cmix_down of relu(pre)^2, which may be beyond float16's range."""
    return call("rwkv7.cmix_down_relu", pre, value, density=density)[0]


def cmix(
    x: Array, shift_state: Array, x_k: Array, key: Array, value: Array, *, density: float = DENSITY
) -> Any:
    """cmix_down_relu of cmix_mix(x, shift_state, x_k) @ key', where key is [F, C]."""
    return one_or_all(call("rwkv7.cmix", x, shift_state, x_k, key, value, density=density))


def relu_square(x: Array) -> Array:
    """relu(x)^2. NaN stays NaN."""
    return call("rwkv7.relu_square", x)[0]


def act_tanh(x: Array) -> Array:
    return call("rwkv7.act_tanh", x)[0]


def act_sigmoid(x: Array) -> Array:
    return call("rwkv7.act_sigmoid", x)[0]


def add_vec(x: Array, vec: Array) -> Array:
    """x + vec, along the last dimension."""
    return call("rwkv7.add_vec", x, vec)[0]


__all__ = ["Model", "State", "sample"]
__all__ += [name for name in dir() if f"rwkv7.{name}" in BUILT_IN and name != "sample"]
