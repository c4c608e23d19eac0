"""hone.triangle_attention, hone.triangle_attention_update and hone.transition."""

import numbers
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from hone._arrays import is_tensor
from hone._arrays.library import type_name
from hone._calls import call, call_function
from hone._dtypes import SHORT_NAMES
from hone._eager import BUILT_IN, Function
from hone._options import check_weight_names, checked_eps, checked_limit, yes_or_no

Array = TypeVar("Array")
Precision = Literal["bfloat16", "float16"] | None

UPDATE = BUILT_IN["triangle_attention_update"]
TRANSITION = BUILT_IN["transition"]
_LABELS = {
    each.name: ("x", "mask", *(f"weights[{name!r}]" for name in each.arguments[2:-1]), "eps")
    for each in (UPDATE, TRANSITION)
}
_UPDATE_NEEDS = tuple(name for name in UPDATE.arguments if name.endswith(".weight"))
_TRANSITION_NEEDS = ("norm.weight", "up.weight", "down.weight")


def triangle_attention(
    q: Array,
    k: Array,
    v: Array,
    bias: Array,
    mask: Array | None = None,
    scale: float | None = None,
    *,
    precision: Precision = None,
) -> Array:
    """softmax(scale q k' + bias) v in each row and head, by cuEquivariance's arguments.

    Args:
        q: float32, bfloat16 or float16 [..., N, H, Q, width], where width is 16, 32 or 64.
        k: [..., N, H, K, width], of q's type.
        v: The same.
        bias: [..., 1, H, Q, K], of any of those types. It is not rounded.
        mask: [..., N, 1, 1, K] of any real type. Where it is zero, the logit is -1e9.
        scale: A positive number; 1 / sqrt(width) by default.
        precision: The type of the products' operands. By default it is the input's, or for
            float32 that of PyTorch's autocast. Without autocast, float32 is multiplied as two
            bfloat16 parts, which have 16 bits and float32's range.

    Returns:
        A new array like q. It has no gradient.
    """
    if scale is not None and not isinstance(scale, numbers.Real):
        raise TypeError(f"scale must be a number or None, but is {type_name(scale)}")
    if scale is not None and not 1e-20 <= scale <= 1e20:
        raise ValueError(f"scale must be from 1e-20 to 1e20, but is {scale!r}")
    # The op takes zero for its default.
    number: Any = 0.0 if scale is None else float(scale)
    o: Array = call(
        "triangle_attention", q, k, v, bias, mask, number, precision=_precision(precision, q)
    )[0]
    return o


def triangle_attention_update(
    x: Array,
    mask: Array | None,
    weights: Mapping[str, Array | None],
    node: Literal["starting", "ending"] = "starting",
    residual: bool = False,
    *,
    transpose_bias: bool = False,
    eps: float | None = None,
    precision: Precision = None,
    workspace_limit: int | None = None,
) -> Array:
    """AlphaFold's triangle attention layer, from its layer norm to its output projection.

    Args:
        x: float32, bfloat16 or float16 [..., N, N, D], where D is a multiple of 8 up to 384.
        mask: [..., N, N] of any real type, or None. Pairs where it is zero are not attended to.
        weights: Arrays of any of x's possible types, which are read afresh. `norm.weight` is [D] or
            None; `pair_bias.weight` is [H, D], for up to 16 heads; `query.weight`, `key.weight`,
            `value.weight` and `gate.weight` are [H * width, D], for a width of up to 64; and
            `to_out.weight` is [D, H * width]. Each layer may also have a `.bias`.
        node: Attend along the rows of x for "starting", or along its columns for "ending".
        residual: Add x to the result.
        transpose_bias: Swap the bias's queries and keys, as OpenFold3 does for the ending node.
        eps: Of the layer norm; 1e-5 by default.
        precision: As for hone.triangle_attention.
        workspace_limit: The most bytes of scratch memory. Under it the rows go in strips.

    Returns:
        A new array like x. It has no gradient.
    """
    if node not in ("starting", "ending"):
        raise ValueError(f"node must be 'starting' or 'ending', but is {node!r:.80}")
    options = {
        "node": node,
        "transpose_bias": yes_or_no("transpose_bias", transpose_bias),
        "precision": _precision(precision, x),
        "residual": yes_or_no("residual", residual),
        "workspace": checked_limit(workspace_limit),
    }
    check_weight_names(UPDATE.name, weights, UPDATE.arguments[2:-1], _UPDATE_NEEDS)
    return _run(UPDATE, x, mask, weights, eps, options)


def transition(
    x: Array,
    weights: Mapping[str, Array | None],
    residual: bool = False,
    *,
    mask: Array | None = None,
    eps: float | None = None,
    precision: Precision = None,
) -> Array:
    """A layer norm and a two-layer MLP: down(silu(gate(z)) * up(z)), or down(relu(up(z))).

    Args:
        x: float32, bfloat16 or float16 [..., D], where D is a multiple of 8 up to 384.
        weights: Arrays of any of those types, which are read afresh. `norm.weight` is [D] or None;
            `up.weight` is [hidden, D], where hidden is a multiple of 8 up to 8192; and
            `down.weight` is [D, hidden]. With a `gate.weight` like `up.weight` the activation is
            SwiGLU, and else ReLU. Each layer may also have a `.bias`.
        residual: Add x to the result.
        mask: [...] of any real type, by which each row's update is multiplied.
        eps: Of the layer norm; 1e-5 by default.
        precision: As for hone.triangle_attention.

    Returns:
        A new array like x. It has no gradient.
    """
    check_weight_names(TRANSITION.name, weights, TRANSITION.arguments[2:-1], _TRANSITION_NEEDS)
    has_gate = weights.get("gate.weight") is not None
    if not has_gate and weights.get("gate.bias") is not None:
        raise ValueError("weights has a gate.bias, but no gate.weight")
    options: dict[str, object] = {
        "activation": "swiglu" if has_gate else "relu",
        "precision": _precision(precision, x),
        "residual": yes_or_no("residual", residual),
    }
    return _run(TRANSITION, x, mask, weights, eps, options)


def _run(
    function: Function,
    x: Array,
    mask: Array | None,
    weights: Mapping[str, Any],
    eps: float | None,
    options: dict[str, object],
) -> Array:
    arrays = [weights.get(name) for name in function.arguments[2:-1]]
    arguments = (x, mask, *arrays, checked_eps(eps))
    y: Array = call_function(function, arguments, options, _LABELS[function.name])[0]
    return y


def _precision(precision: Precision, x: Any) -> str:
    if precision in ("bfloat16", "float16"):
        return SHORT_NAMES[precision]
    if precision is not None:
        raise ValueError(f"precision must be 'bfloat16', 'float16' or None, but is {precision!r}")
    if not is_tensor(x) or x.element_size() != 4:
        return "auto"
    from hone._arrays.pytorch import autocast_type

    return {"bfloat16": "bf16", "float16": "f16"}.get(autocast_type(x), "auto")
