"""Finds out what a module's forward does in a call, by running a stand-in on made-up weights."""

import functools
import inspect
import itertools
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import torch

from hone._arrays.pytorch import meta_view
from hone._options import USUAL_EPS, checked_eps
from hone._trimul.calls import NAMES, PACK
from hone._trimul.description import (
    Description,
    Differs,
    Parts,
    describe_value,
)
from hone._trimul.layouts import PARTS, layout_of, weights_of
from hone._trimul.memory import Found, Memory
from hone._trimul.stand_in import Call, CannotRun, run_stand_in
from hone._trimul.trials import SCALES, USUAL, Example, Inputs, Layers, Scale, Trial, Wiring, trial

# Boltz's, OpenFold3's and Protenix's ways to choose another library's kernel.
KERNEL_CHOICE = re.compile(
    "use_.*kernels?|use_deepspeed_evo_attention|triangle_(multiplicative|attention)"
)

# Relative to the update. A GPU's kernels may multiply in TF32 whatever PyTorch's settings are.
TOLERANCES = {"cpu": 1e-4, "cuda": 5e-3}
SIXTEEN_BIT_TOLERANCE = 0.1


class Behaviour(NamedTuple):
    wiring: Wiring
    eps: float
    residual: bool
    """Whether the result is x plus the update."""
    writes_x: bool
    returns_x: bool


Judge = Callable[[Description, Call, str], Found]
"""Says what a call does on a device, or raises Differs."""


def verdict(judge: Judge[Found], memory: Memory, call: Call, device: str) -> Found | Differs:
    """It tries the CPU, and `device` only for a forward that cannot run there."""
    found = memory.find(judge, call, "cpu")
    if isinstance(found, CannotRun) and device != "cpu":
        found = memory.find(judge, call, device)
    return found


def with_default_kernels(description: Description, call: Call) -> Call:
    defaults = _kernel_defaults(Parts(*description).forward)
    arguments = [(key, defaults.get(key, value)) for key, value in call.arguments]
    return call._replace(arguments=tuple(arguments))


@functools.lru_cache(maxsize=64)
def _kernel_defaults(forward: Any) -> dict[int | str, Any]:
    defaults: dict[int | str, Any] = {}
    for position, parameter in enumerate(list(inspect.signature(forward).parameters.values())[1:]):
        if KERNEL_CHOICE.fullmatch(parameter.name):
            defaults[position] = defaults[parameter.name] = describe_value(parameter.default)
    return defaults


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


def match(
    y: Any, made: Example, wirings: list[Found], tolerance: float, scale: Scale
) -> tuple[Found, bool]:
    """The wiring that gives y, and whether x is added."""
    errors = []
    for wiring in wirings:
        update = made.update(wiring)
        # PyTorch may have been set to round the operands of its fp32 products.
        rounding = (made.update(wiring, torch.float32) - update).norm() / update.norm()
        for residual in (False, True):
            errors.append(((y - update - residual * made.x).norm() / update.norm()).item())
            if errors[-1] <= tolerance + 4 * rounding:
                return wiring, residual
    values = "" if scale == USUAL else f" on {'small' if scale.x < 1 else 'large'} values"
    raise Differs(f"its result{values} is not {made.layer}'s (relative error {min(errors):.2g})")


def match_gradients(
    gradients: dict[str, Any], made: Any, wiring: Wiring, residual: bool, tolerance: float
) -> None:
    """The same result may have other gradients, as after a detach()."""
    rounded = made.gradients(wiring, residual, torch.float32)
    for name, exact in made.gradients(wiring, residual, torch.float64).items():
        allowed = tolerance * exact.norm() + 4 * (rounded[name] - exact).norm()
        if not (gradients[name] - exact).norm() <= allowed:
            raise Differs(f"its gradient for {name} is not TriMul's")
