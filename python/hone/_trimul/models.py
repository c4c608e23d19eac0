"""TriMul as AlphaFold-style models have it."""

from collections.abc import Iterable
from typing import Any, Literal, TypeVar

from hone._options import USUAL_EPS, checked_eps, checked_limit
from hone._swap.layers import PARTS
from hone._trimul.calls import NAMES, checked_options, run
from hone._trimul.layouts import BOLTZ, weights_of
from hone._trimul.precision import accuracy_of, in_bfloat16, precision_name

Array = TypeVar("Array")

# cuEquivariance's keywords are the names of Boltz's layers.
_KEYWORDS = {
    f"{ours}.{part}": f"{'' if side is None else 'each half of '}{theirs}_{part}"
    for ours, theirs, side in BOLTZ.sources()
    for part in PARTS
}
_LABELS = ("x", "mask", *(_KEYWORDS[name] for name in NAMES), "eps")


def triangle_multiplicative_update(
    x: Array,
    direction: Literal["outgoing", "incoming"] = "outgoing",
    mask: Array | None = None,
    norm_in_weight: Array | None = None,
    norm_in_bias: Array | None = None,
    p_in_weight: Array | None = None,
    p_in_bias: Array | None = None,
    g_in_weight: Array | None = None,
    g_in_bias: Array | None = None,
    norm_out_weight: Array | None = None,
    norm_out_bias: Array | None = None,
    p_out_weight: Array | None = None,
    p_out_bias: Array | None = None,
    g_out_weight: Array | None = None,
    g_out_bias: Array | None = None,
    eps: float = USUAL_EPS,
    precision: object = None,
    *,
    accuracy: Literal["fast", "full"] | None = None,
    residual: bool = False,
    workspace_limit: int | None = None,
    recompute: bool | None = None,
) -> Array:
    """hone.trimul with the gate after the output projection, by cuEquivariance's keywords.

    `p_in_weight` and `g_in_weight` are [2H, D] with a's rows first, `p_out_weight` is [D, H] and
    `g_out_weight` is [D, D]. Those four are required.

    Unless `accuracy` is given, it follows `precision`. By default it is "full" for a float32 x
    with TF32 and autocast off, and else "fast". "ieee" and "tf32x3" are "full". "bfloat16" rounds
    the arrays to that type first, and so returns it.
    """
    layers = {
        "norm_in": (norm_in_weight, norm_in_bias),
        "p_in": (p_in_weight, p_in_bias),
        "g_in": (g_in_weight, g_in_bias),
        "norm_out": (norm_out_weight, norm_out_bias),
        "p_out": (p_out_weight, p_out_bias),
        "g_out": (g_out_weight, g_out_bias),
    }
    tensors = {}
    for layer, (weight, bias) in layers.items():
        if weight is None and not layer.startswith("norm"):
            raise TypeError(f"{layer}_weight is required: hone does not make up weights")
        tensors[f"{layer}.weight"], tensors[f"{layer}.bias"] = weight, bias
    named = precision_name(precision)
    options = checked_options(
        direction, accuracy or accuracy_of(named, x), "after", residual, workspace_limit
    )
    if named == "BFLOAT16":
        x, mask = in_bfloat16(x), in_bfloat16(mask)
        tensors = {name: in_bfloat16(array) for name, array in tensors.items()}
    return run(x, mask, weights_of(tensors, BOLTZ), checked_eps(eps), options, recompute, _LABELS)


def swap_trimul(
    model: Any,
    skip: Iterable[str] = (),
    *,
    accuracy: Literal["fast", "full"] = "fast",
    workspace_limit: int | None = None,
) -> list[str]:
    """Make the TriMul modules of an OpenFold-, Protenix- or Boltz-style PyTorch model run on hone.

    They are found by the names of their layers, and each forward is compared with hone's on
    made-up weights. A module that differs stays as it is, and a warning gives the reason. Calls
    that meet a hook or an adapter on a layer run the original forward.

    Args:
        model: It is changed in place, and keeps its modules, parameters and hooks.
        skip: Names of modules to leave alone with all that they hold. `*` matches anything.
        accuracy: As for hone.trimul.
        workspace_limit: As for hone.trimul.

    Returns:
        The names of the modules that it swapped.
    """
    from hone._swap import swapping
    from hone._trimul.module import TRIMULS

    return swapping.swap(model, [TRIMULS], skip, accuracy, checked_limit(workspace_limit))
