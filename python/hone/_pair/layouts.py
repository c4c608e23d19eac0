"""The names that models give to the layers of a triangle attention and of a transition."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from hone._swap.layers import PARTS, layer_at


class Layout(NamedTuple):
    ours: tuple[str, ...]
    theirs: tuple[str, ...]
    """The path of each in a module. The norm comes first, and the output's projection last."""

    def layers(self) -> tuple[str, ...]:
        return self.theirs

    def is_attention(self) -> bool:
        return "query" in self.ours


_ATTENTION = ("norm", "pair_bias", "query", "key", "value", "gate", "to_out")
_MHA = tuple(f"mha.linear_{letter}" for letter in "qkvgo")
_SWIGLU = ("norm", "gate", "up", "down")
_RELU = ("norm", "up", "down")
LAYOUTS = (
    Layout(_ATTENTION, ("layer_norm", "linear", *_MHA)),
    Layout(_ATTENTION, ("layer_norm", "linear_z", *_MHA)),
    Layout(_SWIGLU, ("norm", "fc1", "fc2", "fc3")),
    Layout(_SWIGLU, ("layernorm1", "linear_no_bias_a", "linear_no_bias_b", "linear_no_bias")),
    Layout(_SWIGLU, ("layer_norm", "swiglu.linear_a", "swiglu.linear_b", "linear_out")),
    Layout(_RELU, ("layer_norm", "transition_mlp.layers.0.0", "transition_mlp.linear_out")),
    Layout(_RELU, ("layer_norm", "linear_1", "linear_2")),
)


def layout_of(module: Any) -> Layout | None:
    for layout in LAYOUTS:
        if all(layer_at(module, path) is not None for path in layout.theirs):
            return layout
    return None


def is_pair_layer(module: Any) -> bool:
    # OpenFold's outer product mean has all of a transition's names, and this one besides.
    is_outer_product = {"linear_2", "linear_out"} <= module._modules.keys()
    return not is_outer_product and layout_of(module) is not None


def weights_of(tensors: Mapping[str, Any], layout: Layout) -> dict[str, Any]:
    """By the op's names."""
    return {
        f"{ours}.{part}": tensors.get(f"{layout.theirs[index]}.{part}")
        for index, ours in enumerate(layout.ours)
        for part in PARTS
    }
