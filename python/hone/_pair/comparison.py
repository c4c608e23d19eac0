"""Finds out what an attention's or a transition's forward does in a call."""

import itertools
from contextlib import suppress
from typing import Any, NamedTuple

import torch

from hone._arrays.pytorch import meta_view
from hone._options import USUAL_EPS, checked_eps
from hone._pair.calls import TRANSITION, UPDATE
from hone._pair.layouts import LAYOUTS, Layout, weights_of
from hone._pair.trials import Layers, Trial, Wiring, trial
from hone._swap.comparison import SIXTEEN_BIT_TOLERANCE, TOLERANCES, match
from hone._swap.description import Description, Differs, Parts
from hone._swap.layers import PARTS
from hone._swap.stand_in import Call, CannotRun, run_stand_in
from hone._swap.trials import USUAL, Inputs, Scale

# Small values show the layer norm's eps, and large ones a clamp. Logits must stay well under the 32
# that a mask's -1e9 swallows in fp32, or a model's wholly masked rows would not be uniform.
_SMALL = Scale(4, 0.003, 1.0)
_LARGE = Scale(3, 1e4, 8.0)
# Where a trial cannot tell, the first fits, and models mostly add the mask.
_ATTENTIONS = [
    Wiring(*each)
    for each in itertools.product(("starting", "ending"), (False, True), (True, False))
]


class Behaviour(NamedTuple):
    wiring: Wiring
    eps: float
    residual: bool
    writes_x: bool = False
    returns_x: bool = False


def judge_layer(description: Description, call: Call, device: str) -> Behaviour:
    layers = _layers(description)
    wirings = _ATTENTIONS if layers.layout.is_attention() else [Wiring()]

    def run(as_called: Call, scale: Scale, tolerance: float, shuts_a_row: bool) -> Behaviour:
        made = trial(layers, call.inputs, scale, shuts_a_row)
        effects = run_stand_in(description, as_called, made, device)
        if effects.writes_x:
            raise Differs("it writes to its input")
        wiring, residual = match(effects.y, made, wirings, tolerance, scale)
        return Behaviour(wiring, layers.eps, residual)

    in_fp32 = call._replace(dtype=torch.float32)
    tolerance = TOLERANCES[device.partition(":")[0]]
    found = {run(in_fp32, USUAL, tolerance, True)}
    # GPU kernels differ in how they guard a tiny variance, and may keep sums in 16 bits.
    if device == "cpu":
        found.add(run(in_fp32, _SMALL, tolerance, False))
        # A mask that is broadcast along the keys shuts whole rows.
        if not any(call.inputs.broadcast[-2:]) and len(call.inputs.broadcast) != 1:
            found.add(run(in_fp32, _LARGE, tolerance, False))
    if call.dtype != torch.float32:
        # Not every forward takes 16 bits with fp32 weights, and then fp32 must speak for it.
        with suppress(CannotRun):
            found.add(run(call, USUAL, SIXTEEN_BIT_TOLERANCE, False))
    if len(found) > 1:
        raise Differs("what it does depends on the size, the type or the values of its input")
    return found.pop()


def make_layer(
    description: Description, inputs: Inputs, pairs: tuple[int, ...], device: str, is_fp32: bool
) -> Trial:
    return Trial(_layers(description), inputs, USUAL, is_fp32, pairs, device)


def _attributes_at(description: Any, path: str) -> dict[str, Any] | None:
    for name in path.split("."):
        description = description and dict(Parts(*description).children).get(name)
    return dict(Parts(*description).attributes) if description else None


def _layers(description: Description) -> Layers:
    for layout in LAYOUTS:
        found = [_attributes_at(description, path) for path in layout.theirs]
        if None not in found:
            return _checked(layout, [each or {} for each in found])
    raise Differs("it lacks a layer")


def _checked(layout: Layout, attributes: list[dict[str, Any]]) -> Layers:
    shapes = {}
    for (index, path), part in itertools.product(enumerate(layout.theirs), PARTS):
        kind, shape = attributes[index].get(part, ("NoneType", None))
        if kind == "tensor":
            shapes[f"{path}.{part}"] = shape
        elif kind != "NoneType" or (part == "weight" and index > 0):
            raise Differs(f"{path} has no plain {part} of its own")
    dim = shapes[f"{layout.theirs[1]}.weight"][-1]
    arrays = weights_of(shapes, layout) | {"x": (1, 1, dim)}
    function = UPDATE if layout.is_attention() else TRANSITION
    views = [
        None if shape is None else meta_view(torch.empty(shape, dtype=torch.float32, device="meta"))
        for shape in map(arrays.get, function.arguments)
    ]
    try:
        function.signature.bind(views, {}, ())
        eps = checked_eps(attributes[0].get("eps", ("float", USUAL_EPS))[1])
    except ValueError as error:
        raise Differs(f"hone cannot run its layers: {error}") from None
    return Layers(layout, tuple(shapes.items()), eps)
