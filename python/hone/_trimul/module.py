"""The PyTorch module that takes the place of a model's own TriMul."""

import re
from typing import Any

import torch

from hone import _core
from hone._arrays.call import shape_of, type_name
from hone._trimul.calls import checked_form, run
from hone._trimul.models import halves
from hone._trimul.operands import USUAL_EPS, checked_hidden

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


def _weight_names(layout: Layout) -> list[tuple[str, str, int | None]]:
    """For each of the op's weights: its layer, its name there, and which half of it if not all."""
    norm, projections, gates, out_norm, out, out_gate = layout

    def sides(part: str) -> list[tuple[str, str, int | None]]:
        return [
            (layers[0], part, side) if len(layers) == 1 else (layers[side], part, None)
            for layers in (projections, gates)
            for side in (0, 1)
        ]

    def whole(*names: str) -> list[tuple[str, str, int | None]]:
        return [(name.split()[0], name.split()[1], None) for name in names]

    return [
        *whole(f"{norm} weight", f"{norm} bias"),
        *sides("weight"),
        *whole(f"{out_gate} weight", f"{out_norm} weight", f"{out_norm} bias", f"{out} weight"),
        *sides("bias"),
        *whole(f"{out_gate} bias", f"{out} bias"),
    ]


def _check_layer(name: str, layer: Any, kind: str) -> None:
    """Models have classes of their own for these, so it also looks at what the layer does."""
    if not any(kind in each.__name__ for each in type(layer).__mro__):
        raise ValueError(f"{name} must be a {kind}, but is {type_name(layer)}")
    weight, bias = getattr(layer, "weight", None), getattr(layer, "bias", None)
    if weight is None or weight.is_meta:
        return
    width = weight.shape[-1]
    x = torch.arange(2 * width, device=weight.device).view(2, width).cos().add(0.5).to(weight.dtype)
    with torch.no_grad():
        if kind == "Linear":
            expected = torch.nn.functional.linear(x, weight, bias)
        else:
            expected = torch.nn.functional.layer_norm(x, (width,), weight, bias, _eps_of(layer))
        try:
            given = layer(x).to(expected.dtype)
        except RuntimeError:
            return  # Its kernel is for a device that the model has yet to be moved to.
    if (given - expected).norm() > 0.03 * expected.norm():
        raise ValueError(f"{name} does not compute what a plain {kind} does")


def _eps_of(norm: Any) -> float:
    return float(getattr(norm, "eps", USUAL_EPS))


class TriangleMultiplication(torch.nn.Module):
    """It holds all that the module which it replaced did, and reads the weights on every call."""

    def __init__(
        self, name: str, old: Any, layout: Layout, accuracy: str, workspace_limit: int | None
    ) -> None:
        super().__init__()
        if "forward" in vars(old):
            raise ValueError(f"{name} has had its forward replaced, so what it computes is unknown")
        self.__dict__ |= vars(old)
        layers = _layer_names(layout)
        norms = (layout[0], layout[3])
        for layer in layers:
            _check_layer(
                f"{name}.{layer}", getattr(old, layer), "LayerNorm" if layer in norms else "Linear"
            )
        known = {f"{layer}.{part}" for layer in layers for part in ("weight", "bias")}
        if unknown := [each for each, _ in old.named_parameters() if each not in known]:
            raise ValueError(f"{name} looks like a TriMul, but hone cannot use its {unknown}")
        eps, other = (_eps_of(getattr(old, norm)) for norm in norms)
        if eps != other:
            raise ValueError(f"{name}'s layer norms must share an eps, but have {eps} and {other}")

        direction = _direction_of(name, old)
        self._forms = [
            checked_form(direction, accuracy, "after", residual, eps, workspace_limit)
            for residual in (False, True)
        ]
        self._names = _weight_names(layout)
        self._labels = tuple(
            f"{'' if half is None else 'half of '}{name}.{layer}.{part}"
            for layer, part, half in self._names
        )
        dim = getattr(old, layout[4]).weight.shape[0]
        hidden = checked_hidden(self._weights(), dim, "after", self._labels)
        _core.find_op("trimul_pack").check({"dim": dim, "hidden": hidden})

    def forward(
        self,
        x: Any = None,
        mask: Any = None,
        inplace_safe: bool = False,
        _add_with_inplace: bool = False,
        *_hints: object,
        z: Any = None,
        **hints: object,
    ) -> Any:
        """The update, or as in OpenFold x plus the update if both flags are set.

        The result is always a new tensor. Hints on chunks and kernels are ignored.
        """
        for name, hint in hints.items():
            if isinstance(hint, torch.Tensor):
                raise TypeError(f"a TriMul takes x or z, and mask, but was given a tensor {name}")
        x = z if x is None else x
        if isinstance(mask, torch.Tensor):
            mask = mask.expand(shape_of("x", x)[:-1])
        form = self._forms[1 if inplace_safe and _add_with_inplace else 0]
        return run(x, mask, self._weights(), form, self._labels)

    def extra_repr(self) -> str:
        return f"{self._forms[0].direction}, accuracy={self._forms[0].accuracy}"

    def _weights(self) -> list[Any]:
        arrays = [getattr(getattr(self, layer), part, None) for layer, part, _ in self._names]
        return [
            array if half is None else halves(layer, array)[half]
            for array, (layer, _, half) in zip(arrays, self._names, strict=True)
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
