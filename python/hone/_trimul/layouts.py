"""The names that models give to a TriMul's layers, and the op's weights among them."""

from collections.abc import Container, Mapping
from typing import Any, NamedTuple

from hone._arrays.library import shape_of
from hone._swap.layers import PARTS


class Layout(NamedTuple):
    norm: str
    projections: tuple[str, ...]
    """Of a and of b, or one fused layer for both. The gates are alike."""
    gates: tuple[str, ...]
    out_norm: str
    out: str
    out_gate: str

    def layers(self) -> tuple[str, ...]:
        return (self.norm, *self.projections, *self.gates, self.out_norm, self.out, self.out_gate)

    def sources(self, b_first: bool = False) -> list[tuple[str, str, int | None]]:
        """Each of the op's layers, the layer that has it, and which half if that one is fused."""
        found: list[tuple[str, str, int | None]] = [
            ("norm", self.norm, None),
            ("to_out_norm", self.out_norm, None),
            ("to_out", self.out, None),
            ("out_gate", self.out_gate, None),
        ]
        for side, name in enumerate(("right", "left") if b_first else ("left", "right")):
            for kind, layers in (("proj", self.projections), ("gate", self.gates)):
                is_fused = len(layers) == 1
                found.append((f"{name}_{kind}", layers[-side], side if is_fused else None))
        return found


BOLTZ = Layout("norm_in", ("p_in",), ("g_in",), "norm_out", "p_out", "g_out")
_OPENFOLD_OUTPUT = ("layer_norm_out", "linear_z", "linear_g")
LAYOUTS = (
    Layout(
        "layer_norm_in",
        ("linear_a_p", "linear_b_p"),
        ("linear_a_g", "linear_b_g"),
        *_OPENFOLD_OUTPUT,
    ),
    Layout("layer_norm_in", ("linear_ab_p",), ("linear_ab_g",), *_OPENFOLD_OUTPUT),
    BOLTZ,
)


def layout_of(children: Container[str]) -> Layout | None:
    for layout in LAYOUTS:
        if all(layer in children for layer in layout.layers()):
            return layout
    return None


def weights_of(
    tensors: Mapping[str, Any], layout: Layout, interleaved: bool = False, b_first: bool = False
) -> dict[str, Any]:
    """By the op's names. A fused layer has a's rows and b's in halves, or else `interleaved`."""
    weights = {}
    for ours, theirs, side in layout.sources(b_first):
        for part in PARTS:
            tensor = tensors.get(f"{theirs}.{part}")
            if tensor is not None and side is not None:
                tensor = tensor[side::2] if interleaved else _half(f"{theirs}_{part}", tensor, side)
            weights[f"{ours}.{part}"] = tensor
    return weights


def _half(name: str, array: Any, side: int) -> Any:
    rows = (*shape_of(name, array), 1)[0]
    if rows % 2 != 0:
        raise ValueError(f"{name} must have 2H rows, but its shape is {tuple(array.shape)}")
    return array[side * rows // 2 : (side + 1) * rows // 2]
