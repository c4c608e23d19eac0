"""The PyTorch module that takes the place of a model's own TriMul."""

import re
from typing import Any

import torch

from hone._arrays.call import type_name
from hone._trimul.calls import checked_form, run
from hone._trimul.models import halves
from hone._trimul.operands import EXTENTS, checked_hidden

# The first norm, the projections of a and b, their gates, the second norm, the output, its gate.
Layout = tuple[str, tuple[str, ...], tuple[str, ...], str, str, str]
_LAYOUTS: list[Layout] = [
    (
        "layer_norm_in",
        ("linear_a_p", "linear_b_p"),
        ("linear_a_g", "linear_b_g"),
        "layer_norm_out",
        "linear_z",
        "linear_g",
    ),
    ("layer_norm_in", ("linear_ab_p",), ("linear_ab_g",), "layer_norm_out", "linear_z", "linear_g"),
    ("norm_in", ("p_in",), ("g_in",), "norm_out", "p_out", "g_out"),
]


def _layer_names(layout: Layout) -> list[str]:
    return [layout[0], *layout[1], *layout[2], *layout[3:]]


class TriangleMultiplication(torch.nn.Module):
    """It holds the layers of the module that it replaced, and reads their weights on every call."""

    def __init__(
        self, name: str, old: Any, layout: Layout, accuracy: str, workspace_limit: int | None
    ) -> None:
        super().__init__()
        self.training = old.training
        self.direction = _direction_of(name, old)
        self.accuracy = accuracy
        self.workspace_limit = workspace_limit
        self._layout = layout
        self._labels = tuple(f"{name}'s {each}" for each in EXTENTS)
        for child, layer in old.named_children():
            self.add_module(child, layer)

        known = {f"{layer}.{part}" for layer in _layer_names(layout) for part in ("weight", "bias")}
        unknown = [each for each, _ in old.named_parameters() if each not in known]
        if unknown:
            raise ValueError(f"{name} looks like a TriMul, but hone cannot use its {unknown}")
        self.eps, other = (
            getattr(getattr(old, norm), "eps", 1e-5) for norm in (layout[0], layout[3])
        )
        if self.eps != other:
            raise ValueError(
                f"{name}'s layer norms must share an eps, but have {self.eps} and {other}"
            )
        dim = getattr(old, layout[4]).weight.shape[0]
        hidden = checked_hidden(self._weights(), dim, "after", self._labels)
        if dim % 8 or hidden % 8 or dim > 1024 or hidden > 256:
            raise ValueError(
                f"{name} has D={dim} and H={hidden}, and hone needs multiples of 8 up to 1024 and 256"
            )

    def forward(
        self,
        x: Any = None,
        mask: Any = None,
        inplace_safe: bool = False,
        _add_with_inplace: bool = False,
        *_hints: object,
        z: Any = None,
        **_named_hints: object,
    ) -> Any:
        """The update, or as in OpenFold x plus the update if both flags are set.

        The result is always a new tensor. Hints on chunks and kernels are ignored.
        """
        x = z if x is None else x
        if mask is not None:
            mask = mask.expand(x.shape[:-1])
        residual = inplace_safe and _add_with_inplace
        form = checked_form(
            self.direction, self.accuracy, "after", residual, self.eps, self.workspace_limit
        )
        return run(x, mask, self._weights(), form, self._labels)

    def extra_repr(self) -> str:
        return f"{self.direction}, accuracy={self.accuracy}"

    def _weights(self) -> list[Any]:
        def one(layer: str, part: str) -> Any:
            return getattr(getattr(self, layer), part, None)

        def two(layers: tuple[str, ...], part: str) -> tuple[Any, ...]:
            if len(layers) == 1:
                return halves(f"{layers[0]}.{part}", one(layers[0], part))
            return one(layers[0], part), one(layers[1], part)

        norm, projections, gates, out_norm, out, out_gate = self._layout
        return [
            *(one(norm, "weight"), one(norm, "bias")),
            *(*two(projections, "weight"), *two(gates, "weight"), one(out_gate, "weight")),
            *(one(out_norm, "weight"), one(out_norm, "bias"), one(out, "weight")),
            *(
                *two(projections, "bias"),
                *two(gates, "bias"),
                one(out_gate, "bias"),
                one(out, "bias"),
            ),
        ]


def _direction_of(name: str, module: Any) -> str:
    for flag in ("_outgoing", "outgoing"):
        if isinstance(getattr(module, flag, None), bool):
            return "outgoing" if getattr(module, flag) else "incoming"
    for hint in (getattr(module, "direction", ""), type(module).__name__, name.rpartition(".")[2]):
        if re.search("outgoing|_out$", str(hint), re.IGNORECASE):
            return "outgoing"
        if re.search("incoming|_in$", str(hint), re.IGNORECASE):
            return "incoming"
    raise ValueError(
        f"cannot tell the direction of {name}. Set its `direction` to 'outgoing' or 'incoming'"
    )


def swap(model: Any, accuracy: str, workspace_limit: int | None) -> list[str]:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, but is {type_name(model)}")
    swapped = {}
    for name, module in model.named_modules(remove_duplicate=False):
        children = dict(module.named_children())
        for layout in _LAYOUTS:
            if not all(layer in children for layer in _layer_names(layout)):
                continue
            if not name:
                raise ValueError("model is itself a TriMul. Pass a module that holds it")
            swapped[name] = TriangleMultiplication(name, module, layout, accuracy, workspace_limit)
    if not swapped:
        raise ValueError(
            "model has no module with the layers of an OpenFold, Protenix or Boltz TriMul"
        )
    for name, module in swapped.items():
        parent, _, child = name.rpartition(".")
        setattr(model.get_submodule(parent), child, module)
    return list(swapped)
