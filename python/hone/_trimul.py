"""The triangle multiplicative update."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeVar

from hone import _core
from hone._arrays import is_tensor, start_call
from hone._arrays.call import check_strings, shape_of, type_name

Array = TypeVar("Array")

# In the order of the op's operands, each with its extents.
WEIGHTS = {
    "norm.weight": "D",
    "norm.bias": "D",
    "left_proj.weight": "HD",
    "right_proj.weight": "HD",
    "left_gate.weight": "HD",
    "right_gate.weight": "HD",
    "out_gate.weight": "HD",
    "to_out_norm.weight": "H",
    "to_out_norm.bias": "H",
    "to_out.weight": "DH",
}
LABELS = [f"weights[{name!r}]" for name in WEIGHTS]


def trimul(
    x: Array,
    mask: Array | None,
    weights: Mapping[str, Array],
    *,
    direction: Literal["outgoing", "incoming"] = "outgoing",
    accuracy: Literal["fast"] = "fast",
) -> Array:
    """AlphaFold's triangle multiplicative update, gated before the output projection.

    Args:
        x: float32 [..., N, N, D], where D is a multiple of 8 up to 1024.
        mask: [..., N, N] of any real type, or None for all ones.
        weights: float32. `norm.weight` and `norm.bias` are [D]; `left_proj.weight`,
            `right_proj.weight`, `left_gate.weight`, `right_gate.weight` and `out_gate.weight` are
            [H, D]; `to_out_norm.weight` and `to_out_norm.bias` are [H]; `to_out.weight` is [D, H].
            H is a multiple of 8 up to 256.
        direction: Sum a[i,k] b[j,k] over k for "outgoing", or a[k,i] b[k,j] for "incoming".
        accuracy: "fast" is within 2e-2 + 2e-2 |exact|.

    Returns:
        A new array like x. Arrays on the CPU run on the host device, which is not fast.
    """
    ordered = _in_order(weights)
    check_strings(direction=direction, accuracy=accuracy)
    implementation = run
    if is_tensor(x):
        from hone.torch_ops.trimul import on_tensors

        implementation = on_tensors
    result: Array = implementation(x, mask, ordered, direction, accuracy)
    return result


def _in_order(weights: Mapping[str, Array]) -> list[Array]:
    if not isinstance(weights, Mapping):
        raise TypeError(f"weights must be a dict of arrays, but is {type_name(weights)}")
    missing = [name for name in WEIGHTS if name not in weights]
    # An unknown one, such as a bias, would otherwise be left out without a word.
    unknown = [name for name in weights if name not in WEIGHTS]
    if missing or unknown:
        lacks = f" It lacks {missing}." if missing else ""
        has = f" It has {unknown}, which hone.trimul cannot use." if unknown else ""
        raise ValueError(f"weights must have just the keys {list(WEIGHTS)}.{lacks}{has}")
    return [weights[name] for name in WEIGHTS]


def checked_hidden(x: Any, mask: Any, weights: Sequence[Any]) -> int:
    """Check that all the shapes agree, and return H."""
    shape = shape_of("x", x)
    if len(shape) < 3 or shape[-3] != shape[-2]:
        raise ValueError(f"x must have the shape [..., N, N, D], but has {shape}")
    if mask is not None and shape_of("mask", mask) != shape[:-1]:
        raise ValueError(f"mask must have the shape {shape[:-1]}, but has {tuple(mask.shape)}")

    shapes = [shape_of(label, weight) for label, weight in zip(LABELS, weights, strict=True)]
    dim = shape[-1]
    hidden = shapes[2][0] if shapes[2] else 0
    wanted = {"D": (dim,), "H": (hidden,), "HD": (hidden, dim), "DH": (dim, hidden)}
    for label, extents, given in zip(LABELS, WEIGHTS.values(), shapes, strict=True):
        if given != wanted[extents]:
            raise ValueError(
                f"{label} must have the shape [{', '.join(extents)}] = {wanted[extents]}, but has "
                f"{given}. D is from x, and H from {LABELS[2]}"
            )
    return hidden


def run(x: Any, mask: Any, weights: Sequence[Any], direction: str, accuracy: str) -> Any:
    return prepare_and_run(x, mask, weights, direction, accuracy)[0]


def prepare_and_run(
    x: Any, mask: Any, weights: Sequence[Any], direction: str, accuracy: str
) -> tuple[Any, _core.Prepared | None]:
    call = start_call("x", x)
    hidden = checked_hidden(x, mask, weights)
    *leading, _, n, dim = x.shape
    batch = math.prod(leading)

    call.add_output(x.shape)
    call.add_input("x", x, alignment=16)
    if mask is None:
        call.add_word()
    else:
        call.add_input("mask", mask, cast=True)
    for label, weight in zip(LABELS, weights, strict=True):
        call.add_input(label, weight)
    prepared = None
    if batch * n > 0:
        sizes = {"batch": batch, "n": n, "dim": dim, "hidden": hidden}
        prepared = call.run("trimul", {**sizes, "direction": direction, "accuracy": accuracy})
    return call.results()[0], prepared
