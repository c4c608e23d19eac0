"""The names that models give to a TriMul's layers, and the op's weights among them."""

from collections.abc import Container, Mapping
from typing import Any, NamedTuple

from hone._trimul.operands import halves

PARTS = ("weight", "bias")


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


_OPENFOLD_OUTPUT = ("layer_norm_out", "linear_z", "linear_g")
LAYOUTS = (
    Layout(
        "layer_norm_in",
        ("linear_a_p", "linear_b_p"),
        ("linear_a_g", "linear_b_g"),
        *_OPENFOLD_OUTPUT,
    ),
    Layout("layer_norm_in", ("linear_ab_p",), ("linear_ab_g",), *_OPENFOLD_OUTPUT),
    Layout("norm_in", ("p_in",), ("g_in",), "norm_out", "p_out", "g_out"),
)


def layout_of(children: Container[str]) -> Layout | None:
    for layout in LAYOUTS:
        if all(layer in children for layer in layout.layers()):
            return layout
    return None


def tensors_of(module: Any, layout: Layout) -> dict[str, Any]:
    """Each layer's weight and bias, or None, by their names in a state_dict."""
    return {
        f"{layer}.{part}": getattr(module._modules[layer], part, None)
        for layer in layout.layers()
        for part in PARTS
    }


def in_order(
    tensors: Mapping[str, Any], layout: Layout, interleaved: bool, b_first: bool
) -> list[Any]:
    """The op's weights. A fused layer has a's rows and b's in halves, or else `interleaved`."""
    sides: dict[str, list[Any]] = {"weight": [], "bias": []}
    for part in PARTS:
        for layers in (layout.projections, layout.gates):
            a, b = tensors.get(f"{layers[0]}.{part}"), tensors.get(f"{layers[-1]}.{part}")
            if len(layers) == 1 and a is not None:
                a, b = (a[0::2], a[1::2]) if interleaved else halves(f"{layers[0]}.{part}", a)
            sides[part] += [b, a] if b_first else [a, b]
    return [
        tensors.get(f"{layout.norm}.weight"),
        tensors.get(f"{layout.norm}.bias"),
        *sides["weight"],
        tensors.get(f"{layout.out_gate}.weight"),
        tensors.get(f"{layout.out_norm}.weight"),
        tensors.get(f"{layout.out_norm}.bias"),
        tensors.get(f"{layout.out}.weight"),
        *sides["bias"],
        tensors.get(f"{layout.out_gate}.bias"),
        tensors.get(f"{layout.out}.bias"),
    ]
