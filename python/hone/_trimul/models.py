"""TriMul as AlphaFold-style models have it."""

from typing import Any, Literal, TypeVar

from hone._arrays.call import shape_of
from hone._trimul.calls import checked_form, run
from hone._trimul.operands import USUAL_EPS

Array = TypeVar("Array")

_KEYWORDS = (
    "norm_in_weight",
    "norm_in_bias",
    "the first half of p_in_weight",
    "the second half of p_in_weight",
    "the first half of g_in_weight",
    "the second half of g_in_weight",
    "g_out_weight",
    "norm_out_weight",
    "norm_out_bias",
    "p_out_weight",
    "the first half of p_in_bias",
    "the second half of p_in_bias",
    "the first half of g_in_bias",
    "the second half of g_in_bias",
    "g_out_bias",
    "p_out_bias",
)
# cuEquivariance's TriMulPrecision.
_ACCURACIES = {"NONE": "fast", "DEFAULT": "fast", "TF32": "fast", "TF32X3": "full", "IEEE": "full"}


def halves(name: str, array: Any) -> tuple[Any, Any]:
    """a's rows of a fused layer, and b's."""
    if array is None:
        return None, None
    rows = (*shape_of(name, array), 1)[0]
    if rows % 2 != 0:
        raise ValueError(f"{name} must have 2H rows, but its shape is {tuple(array.shape)}")
    return array[: rows // 2], array[rows // 2 :]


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
) -> Array:
    """hone.trimul with the gate after the output projection, by cuEquivariance's keywords.

    `p_in_weight` and `g_in_weight` are [2H, D] with a's rows first, `p_out_weight` is [D, H] and
    `g_out_weight` is [D, D]. Those four are required. A `precision` of TF32x3 or IEEE stands for
    accuracy="full".
    """
    matrices = {
        "p_in": p_in_weight,
        "g_in": g_in_weight,
        "p_out": p_out_weight,
        "g_out": g_out_weight,
    }
    for name, matrix in matrices.items():
        if matrix is None:
            raise TypeError(f"{name}_weight is required: hone does not make up weights")
    named = "NONE" if precision is None else str(getattr(precision, "name", precision)).upper()
    if named not in _ACCURACIES:
        raise ValueError(f"precision must be one of {list(_ACCURACIES)}, but is {precision!r}")
    weights = [
        norm_in_weight,
        norm_in_bias,
        *halves("p_in_weight", p_in_weight),
        *halves("g_in_weight", g_in_weight),
        g_out_weight,
        norm_out_weight,
        norm_out_bias,
        p_out_weight,
        *halves("p_in_bias", p_in_bias),
        *halves("g_in_bias", g_in_bias),
        g_out_bias,
        p_out_bias,
    ]
    form = checked_form(
        direction, accuracy or _ACCURACIES[named], "after", residual, eps, workspace_limit
    )
    return run(x, mask, weights, form, _KEYWORDS)


def swap_trimul(
    model: Any, *, accuracy: Literal["fast", "full"] = "fast", workspace_limit: int | None = None
) -> list[str]:
    """Replace the TriMul modules of an OpenFold-, Protenix- or Boltz-style PyTorch model.

    They are found by the names of their layers. Their parameters stay the same objects under the
    same names. If one cannot be replaced, none is.

    Returns:
        The names of the modules that it replaced.
    """
    from hone._trimul.module import swap

    checked_form("outgoing", accuracy, "after", False, None, workspace_limit)
    return swap(model, accuracy, workspace_limit)
