"""Checks TriMul's arrays, and makes the operands of its ops from them."""

import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from hone import _core
from hone._arrays import Call, start_call
from hone._arrays.call import shape_of
from hone._dispatch import Value
from hone._dtypes import SHORT_NAMES

# In the order of the op's operands, each with its extents. G is H, or D if the gate comes after.
WEIGHTS = {
    "norm.weight": "D",
    "norm.bias": "D",
    "left_proj.weight": "HD",
    "right_proj.weight": "HD",
    "left_gate.weight": "HD",
    "right_gate.weight": "HD",
    "out_gate.weight": "GD",
    "to_out_norm.weight": "H",
    "to_out_norm.bias": "H",
    "to_out.weight": "DH",
}
BIASES = {
    "left_proj.bias": "H",
    "right_proj.bias": "H",
    "left_gate.bias": "H",
    "right_gate.bias": "H",
    "out_gate.bias": "G",
    "to_out.bias": "D",
}
EXTENTS = WEIGHTS | BIASES
LABELS = tuple(f"weights[{name!r}]" for name in EXTENTS)
FLOATS = ("float32", "bfloat16", "float16")
USUAL_EPS = 1e-5


class Form(NamedTuple):
    """All of a call but its arrays, in the order of torch.ops.hone.trimul."""

    direction: str = "outgoing"
    accuracy: str = "fast"
    gate: str = "before"
    residual: bool = False
    eps: float = USUAL_EPS
    workspace_limit: int = 0
    packed_hidden: int = 0
    """H if the only weight is a packed one, else 0."""

    def scalars(self) -> list[int]:
        return [] if self.packed_hidden else list(struct.unpack("I", struct.pack("f", self.eps)))


def halves(name: str, array: Any) -> tuple[Any, Any]:
    """a's rows of a fused layer, and b's."""
    if array is None:
        return None, None
    rows = (*shape_of(name, array), 1)[0]
    if rows % 2 != 0:
        raise ValueError(f"{name} must have 2H rows, but its shape is {tuple(array.shape)}")
    return array[: rows // 2], array[rows // 2 :]


def checked_hidden(
    weights: Sequence[Any], dim: int, gate: str, labels: Sequence[str] = LABELS
) -> int:
    """Check that the weights' shapes agree, and return H."""
    if gate not in ("before", "after"):
        raise ValueError(f"gate must be 'before' or 'after', but is {gate!r}")
    hidden = (*shape_of(labels[2], weights[2]), 0)[0]
    sizes = {"D": dim, "H": hidden, "G": dim if gate == "after" else hidden}
    for label, extents, weight in zip(labels, EXTENTS.values(), weights, strict=True):
        if weight is None and len(extents) == 1:
            continue
        wanted = tuple(sizes[extent] for extent in extents)
        if shape_of(label, weight) != wanted:
            letters = ", ".join(extents.replace("G", "D" if gate == "after" else "H"))
            hint = (
                " A [D, D] gate needs gate='after'." if "G" in extents and gate == "before" else ""
            )
            raise ValueError(
                f"{label} must have the shape [{letters}] = {wanted}, but has "
                f"{tuple(weight.shape)}. D is from x, and H from {labels[2]}.{hint}"
            )
    return hidden


def checked_sizes(
    x: Any, mask: Any, weights: Sequence[Any], form: Form, labels: Sequence[str] = LABELS
) -> dict[str, int]:
    shape = shape_of("x", x)
    if len(shape) < 3 or shape[-3] != shape[-2]:
        raise ValueError(f"x must have the shape [..., N, N, D], but has {shape}")
    if mask is not None and shape_of("mask", mask) != shape[:-1]:
        raise ValueError(f"mask must have the shape {shape[:-1]}, but has {tuple(mask.shape)}")
    *leading, _, n, dim = shape
    hidden = form.packed_hidden or checked_hidden(weights, dim, form.gate, labels)
    return {"batch": math.prod(leading), "n": n, "dim": dim, "hidden": hidden}


def add_weights(
    call: Call, weights: Sequence[Any], form: Form, labels: Sequence[str]
) -> dict[str, Value]:
    """The linear layers share one type, and the norms another. A mixture becomes float32."""
    kinds = ["norms" if "norm" in name else "weights" for name in EXTENTS]
    found: dict[str, set[str]] = {"weights": set(), "norms": set()}
    for kind, label, weight in zip(kinds, labels, weights, strict=True):
        if weight is not None:
            found[kind].add(call.dtype_of(label, weight, FLOATS))
    types = {kind: each.pop() if len(each) == 1 else "float32" for kind, each in found.items()}
    for kind, label, weight in zip(kinds, labels, weights, strict=True):
        if weight is None:
            call.add_word()
        else:
            call.add_input(label, weight, types[kind], cast=True)
    call.add_word(*form.scalars())
    return {kind: SHORT_NAMES[dtype] for kind, dtype in types.items()}


def _add_mask(call: Call, mask: Any) -> str:
    if mask is None:
        call.add_word()
        return "f32"
    dtype = call.inspect("mask", mask).dtype
    dtype = dtype if dtype in SHORT_NAMES else "float32"
    call.add_input("mask", mask, dtype, cast=True)
    return SHORT_NAMES[dtype]


def run(
    x: Any, mask: Any, weights: Sequence[Any], form: Form, labels: Sequence[str] = LABELS
) -> tuple[Any, _core.Prepared | None]:
    """Returns y, and what ran if that took the arrays as they are."""
    call = start_call("x", x)
    sizes = checked_sizes(x, mask, weights, form, labels)
    dtype = call.dtype_of("x", x, FLOATS)
    call.add_output(x.shape, dtype)
    call.add_input("x", x, dtype, alignment=16)
    fields: dict[str, Value] = {
        **sizes,
        "dtype": SHORT_NAMES[dtype],
        "mask": _add_mask(call, mask),
        "direction": form.direction,
        "accuracy": form.accuracy,
        "gate": form.gate,
        "residual": "yes" if form.residual else "no",
        "workspace": form.workspace_limit,
    }
    if form.packed_hidden:
        call.add_input("weights", weights[0], "uint8", alignment=16)
        fields["packed"] = "yes"
    else:
        fields |= add_weights(call, weights, form, labels)
    prepared = call.run("trimul", fields) if sizes["batch"] * sizes["n"] > 0 else None
    return call.results()[0], None if call.has_copies else prepared
