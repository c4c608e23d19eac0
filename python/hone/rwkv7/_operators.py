"""The operators. Arrays are all float16 or all bfloat16, and sums are in float32.

Activations are [B, T, C], though an operator with no state takes any leading dimensions. A vector
of weights has C elements in any shape. States are updated in place. s() is the sigmoid, and `prev`
is the token before, which for the first is shift_state [B, C].
"""

import sys
from typing import TypeVar

from hone._arrays import is_tensor
from hone._dispatch import shortcuts
from hone.rwkv7._signatures import DENSITY, SIGNATURES

Array = TypeVar("Array")


def _run(name: str, *arrays: Array | None, density: float = DENSITY) -> list[Array]:
    torch = sys.modules.get("torch")
    if torch is not None and not torch.compiler.is_compiling():
        outputs = shortcuts.run(name, density, arrays)
        if outputs is not None:
            return outputs
    if not is_tensor(arrays[0]):
        return SIGNATURES[name].run(arrays, density)[0]
    from hone.torch_ops.rwkv7 import on_tensors

    return on_tensors(name, arrays, density)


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
    return tuple(_run("tmix_mix6", x, shift_state, x_r, x_w, x_k, x_v, x_a, x_g))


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
    return tuple(_run("tmix_kk_a_gate", k, k_k, a0, a12, k_a, x, shift_state))


def tmix_vres_gate(v: Array, v_first: Array, v0: Array, v12: Array) -> Array:
    """v + (v_first - v) s(v0 + v12)."""
    return _run("tmix_vres_gate", v, v_first, v0, v12)[0]


def wkv(r: Array, d: Array, k: Array, v: Array, neg_u: Array, u_a: Array, state: Array) -> Array:
    """S r for each token, after S = S diag(w) + (S neg_u) u_a' + v k' in each head.

    w = exp(-exp(-0.5) s(d)). `state` holds S as [B, C/64, 64 value, 64 key], in float32 or like r.
    """
    return _run("wkv", r, d, k, v, neg_u, u_a, state)[0]


def tmix_lnx_rkvres_xg(
    x: Array, r: Array, k: Array, v: Array, r_k: Array, weight: Array, bias: Array, g: Array
) -> Array:
    """(x normalised by head, times weight, plus bias, plus v times the head's sum of r k r_k) g."""
    return _run("tmix_lnx_rkvres_xg", x, r, k, v, r_k, weight, bias, g)[0]


def cmix_mix(x: Array, shift_state: Array, x_k: Array) -> Array:
    """x + (prev - x) x_k. It leaves the last token in shift_state."""
    return _run("cmix_mix", x, shift_state, x_k)[0]


def cmix_down(act: Array, value: Array, *, density: float = DENSITY) -> Array:
    """act @ value, where value is [F, C] and finite.

    `density` is the share of `act` that is expected not to be zero. It affects only speed.
    """
    return _run("cmix_down", act, value, density=density)[0]


def cmix_down_relu(pre: Array, value: Array, *, density: float = DENSITY) -> Array:
    """cmix_down of relu(pre)^2, which may be beyond float16's range."""
    return _run("cmix_down_relu", pre, value, density=density)[0]


def cmix(
    x: Array, shift_state: Array, x_k: Array, key: Array, value: Array, *, density: float = DENSITY
) -> Array:
    """cmix_down_relu of cmix_mix(x, shift_state, x_k) @ key', where key is [F, C]."""
    return _run("cmix", x, shift_state, x_k, key, value, density=density)[0]


def relu_square(x: Array) -> Array:
    """relu(x)^2. NaN stays NaN."""
    return _run("relu_square", x)[0]


def act_tanh(x: Array) -> Array:
    return _run("act_tanh", x)[0]


def act_sigmoid(x: Array) -> Array:
    return _run("act_sigmoid", x)[0]


def add_vec(x: Array, vec: Array) -> Array:
    """x + vec, along the last dimension."""
    return _run("add_vec", x, vec)[0]
