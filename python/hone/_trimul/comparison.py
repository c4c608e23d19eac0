"""Finds out what a TriMul's forward does in a call, by running a stand-in on made-up weights."""

import itertools
from contextlib import suppress
from typing import NamedTuple

import torch

from hone._arrays.pytorch import meta_view
from hone._options import USUAL_EPS, checked_eps
from hone._swap.comparison import SIXTEEN_BIT_TOLERANCE, TOLERANCES, match, match_gradients
from hone._swap.description import Description, Differs, Parts
from hone._swap.layers import PARTS
from hone._swap.stand_in import Call, CannotRun, run_stand_in
from hone._swap.trials import USUAL, Inputs, Scale
from hone._trimul.calls import NAMES, PACK
from hone._trimul.layouts import layout_of, weights_of
from hone._trimul.trials import SCALES, Layers, Trial, Wiring, trial


class Behaviour(NamedTuple):
    wiring: Wiring
    eps: float
    residual: bool
    """Whether the result is x plus the update."""
    writes_x: bool
    returns_x: bool


def judge_trimul(description: Description, call: Call, device: str) -> Behaviour:
    layers = _layers(description)
    interleavings = (False, True) if len(layers.layout.projections) == 1 else (False,)
    choices = itertools.product(interleavings, (False, True), ("outgoing", "incoming"))
    wirings = [Wiring(direction, each, b_first) for each, b_first, direction in choices]
    found: list[Behaviour] = []
    in_fp32 = call._replace(dtype=torch.float32)
    # GPU kernels differ in how they guard a tiny variance, and may keep sums in 16 bits.
    scales: tuple[Scale, ...] = SCALES if device == "cpu" else (USUAL,)
    tolerance = TOLERANCES[device.partition(":")[0]]
    for scale in scales:
        made = trial(layers, call.inputs, scale)
        y, writes_x, returns_x, gradients = run_stand_in(description, in_fp32, made, device)
        wiring, residual = match(y, made, wirings, tolerance, scale)
        if gradients and scale == USUAL:
            match_gradients(gradients, made, wiring, residual, tolerance)
        wirings = [wiring]
        found.append(Behaviour(wiring, layers.eps, residual, writes_x, returns_x))
    if call.dtype != torch.float32:
        # After x = x.float(), for one, a write no longer reaches the caller. Not every forward
        # takes 16 bits with fp32 weights, and then fp32 must speak for it.
        with suppress(CannotRun):
            made = trial(layers, call.inputs, USUAL)
            y, writes_x, returns_x, _ = run_stand_in(description, call, made, device)
            wiring, residual = match(y, made, wirings, SIXTEEN_BIT_TOLERANCE, USUAL)
            found.append(Behaviour(wiring, layers.eps, residual, writes_x, returns_x))
    if len(set(found)) > 1:
        raise Differs("what it does depends on the size, the type or the values of its input")
    return found[0]


def make_trimul(
    description: Description, inputs: Inputs, pairs: tuple[int, ...], device: str, _is_fp32: bool
) -> Trial:
    made = Trial(_layers(description), inputs, USUAL, pairs, device)
    # With larger biases, the means of a and b would hide the terms of a long sum.
    for name, weight in made.weights.items():
        if name.endswith(".bias"):
            weight /= 10
    return made


def _layers(description: Description) -> Layers:
    children = {
        name: dict(Parts(*child).attributes)
        for name, child in Parts(*description).children
        if child
    }
    layout = layout_of(children)
    if layout is None:
        raise Differs("it lacks a layer")
    shapes = {}
    for layer, part in itertools.product(layout.layers(), PARTS):
        kind, shape = children[layer].get(part, ("NoneType", None))
        is_needed = part == "weight" and layer not in (layout.norm, layout.out_norm)
        if kind == "tensor":
            shapes[f"{layer}.{part}"] = shape
        elif is_needed or kind != "NoneType":
            raise Differs(f"{layer} has no plain {part} of its own")
    eps, other = (
        children[norm].get("eps", ("float", USUAL_EPS))[1]
        for norm in (layout.norm, layout.out_norm)
    )
    if eps != other:
        raise Differs(f"its layer norms must share an eps, but have {eps} and {other}")
    empty = {
        name: torch.empty(shape, dtype=torch.float32, device="meta")
        for name, shape in shapes.items()
    }
    try:
        weights = weights_of(empty, layout)
        views = [None if weights[name] is None else meta_view(weights[name]) for name in NAMES]
        PACK.signature.bind([*views, None], {"gate": "after"}, ())
        eps = checked_eps(eps)
    except ValueError as error:
        raise Differs(f"hone cannot run its layers: {error}") from None
    return Layers(layout, tuple(shapes.items()), eps)
