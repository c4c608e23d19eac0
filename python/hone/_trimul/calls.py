"""hone.trimul, and the snapshots of weights that it can take."""

import math
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from hone._arrays import is_tensor
from hone._arrays.jax import any_is_traced, is_jax_array
from hone._arrays.library import shape_of
from hone._calls import call_function, call_plainly
from hone._dtypes import short_name
from hone._eager import BUILT_IN
from hone._options import USUAL_EPS, check_weight_names, checked_eps, checked_limit, yes_or_no
from hone._results import PackedTrimul

Array = TypeVar("Array")
PACK = BUILT_IN["trimul_pack"]
NAMES = PACK.arguments[:-1]
_REQUIRED = [name for name in NAMES if name.endswith(".weight") or "norm" in name]
_SAVING_OPTIONS = tuple(BUILT_IN["trimul_saving"].signature.options)
_LABELS = ("x", "mask", *(f"weights[{name!r}]" for name in NAMES), "eps")


def trimul(
    x: Array,
    mask: Array | None,
    weights: Mapping[str, Array | None] | PackedTrimul,
    *,
    direction: Literal["outgoing", "incoming"] = "outgoing",
    accuracy: Literal["fast", "full"] = "fast",
    gate: Literal["before", "after"] | None = None,
    residual: bool = False,
    eps: float | None = None,
    workspace_limit: int | None = None,
    recompute: bool | None = None,
) -> Array:
    """AlphaFold's triangle multiplicative update. In PyTorch and JAX it is differentiable.

    Args:
        x: float32, bfloat16 or float16 [..., N, N, D], where D is a multiple of 8 up to 1024.
        mask: [..., N, N] of any real type, or None for all ones.
        weights: What pack_trimul() made, or arrays of any of those types, which are read afresh.
            `norm.weight` and `norm.bias` are [D]; `left_proj.weight`, `right_proj.weight`,
            `left_gate.weight` and `right_gate.weight` are [H, D]; `out_gate.weight` is [H, D], or
            [D, D] for a gate after; `to_out_norm.weight` and `to_out_norm.bias` are [H];
            `to_out.weight` is [D, H]. H is a multiple of 8 up to 256. A norm's arrays may be None,
            and each linear layer may also have a `.bias`.
        direction: Sum a[i,k] b[j,k] over k for "outgoing", or a[k,i] b[k,j] for "incoming".
        accuracy: "fast" is within 2e-2 + 2e-2 |exact|, and "full" within 1e-4 + 1e-4 |exact|.
        gate: "before" the output projection, which is the default, or "after" it.
        residual: Add x to the result.
        eps: Of both layer norms; 1e-5 by default.
        workspace_limit: The most bytes of scratch memory for the forward pass. Under it the work
            goes in pieces.
        recompute: Whether the backward pass works a, b and t out again, so that the forward pass
            keeps nothing but its arguments. By default they are kept, in bfloat16, where x's
            library would multiply in that type, with "fast" and no workspace limit.

    Returns:
        A new array like x. Arrays on the CPU run on the host device, which is not fast.
    """
    if not isinstance(weights, PackedTrimul):
        options = checked_options(
            direction, accuracy, "before" if gate is None else gate, residual, workspace_limit
        )
        check_weight_names("trimul", weights, NAMES, _REQUIRED)
        return run(x, mask, weights, checked_eps(eps), options, recompute)

    if is_tensor(x) and not is_tensor(weights.data):
        raise TypeError("x is a torch.Tensor, so the weights must be packed from tensors too")
    eps = weights.eps if eps is None else checked_eps(eps)
    asked = {
        "dim": (0, *shape_of("x", x))[-1],
        "dtype": short_name("x", getattr(x, "dtype", weights.dtype)),
        "accuracy": weights.accuracy if accuracy == "fast" else accuracy,
        "gate": weights.gate if gate is None else gate,
        "eps": weights.eps if math.isclose(eps, weights.eps, rel_tol=1e-6) else eps,
    }
    for name, value in asked.items():
        if value != getattr(weights, name):
            raise ValueError(
                f"the weights were packed for {name}={getattr(weights, name)!r}, but this call "
                f"has {value!r}"
            )
    options = checked_options(direction, weights.accuracy, weights.gate, residual, workspace_limit)
    y: Array = call_function(
        BUILT_IN["trimul_packed"], (x, mask, weights.data), options | {"hidden": weights.hidden}
    )[0]
    return y


def pack_trimul(
    weights: Mapping[str, Any],
    *,
    dtype: object = "float32",
    accuracy: Literal["fast", "full"] = "fast",
    gate: Literal["before", "after"] = "before",
    eps: float = USUAL_EPS,
) -> PackedTrimul:
    """A snapshot of the weights, which spares later calls on an x of `dtype` their conversion.

    Later changes to the weights do not reach it, and no gradient reaches them from it. So weights
    that require one must be packed under torch.no_grad().
    """
    short, eps = short_name("dtype", dtype), checked_eps(eps)
    check_weight_names("trimul", weights, NAMES, _REQUIRED)
    if is_tensor(weights["left_proj.weight"]):
        from hone._arrays.pytorch import refuse_gradients

        refuse_gradients("pack_trimul", [(f"weights[{name!r}]", weights[name]) for name in weights])
    (data,) = call_plainly(
        PACK,
        (*map(weights.get, NAMES), eps),
        {"dtype": short, "accuracy": accuracy, "gate": gate},
        _LABELS[2:],
    )
    if is_jax_array(data):
        # That makes the result a pytree, which a jitted function can take.
        import hone.jax_ops  # noqa: F401
    hidden, dim = weights["left_proj.weight"].shape
    return PackedTrimul(data, dim, hidden, short, accuracy, gate, eps)


def checked_options(
    direction: str, accuracy: str, gate: str, residual: bool, workspace_limit: int | None
) -> dict[str, object]:
    return {
        "direction": direction,
        "accuracy": accuracy,
        "gate": gate,
        "residual": yes_or_no("residual", residual),
        "workspace": checked_limit(workspace_limit),
    }


def run(
    x: Array,
    mask: Array | None,
    weights: Mapping[str, Any],
    eps: float,
    options: dict[str, object],
    recompute: bool | None = None,
    labels: tuple[str, ...] = _LABELS,
) -> Array:
    if not (recompute is None or isinstance(recompute, bool)):
        raise TypeError(f"recompute must be True, False or None, but is {recompute!r:.80}")
    arguments = (x, mask, *[weights.get(name) for name in NAMES], eps)
    name = "trimul"
    if _saves_planes(arguments, options, recompute):
        name, options = "trimul_saving", {key: options[key] for key in _SAVING_OPTIONS}
    y: Array = call_function(BUILT_IN[name], arguments, options, labels)[0]
    return y


def _saves_planes(
    arguments: tuple[Any, ...], options: dict[str, object], recompute: bool | None
) -> bool:
    x = arguments[0]
    if is_tensor(x):
        from hone._arrays.pytorch import multiplies_in_bf16, needs_gradient

        if recompute or not needs_gradient(arguments):
            return False
        is_bf16 = multiplies_in_bf16(x)
    elif recompute or not any_is_traced(arguments):
        return False
    else:
        # JAX says only later whether a gradient is wanted, and if not, nothing is saved.
        is_bf16 = str(getattr(x, "dtype", "")) == "bfloat16"
    if 0 in getattr(x, "shape", ()):
        return False
    if recompute is None:
        return is_bf16 and options["accuracy"] == "fast" and options["workspace"] == 0
    if options["workspace"] != 0:
        raise ValueError("recompute=False keeps all the planes, so it takes no workspace_limit")
    return True
