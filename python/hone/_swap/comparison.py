"""Compares what a module's stand-in gave in a trial with what hone would give."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any

import torch

from hone._swap.description import Description, Differs, Parts, describe_value
from hone._swap.memory import Found, Memory
from hone._swap.stand_in import Call, CannotRun
from hone._swap.trials import USUAL, Example, Scale

# Boltz's, OpenFold3's and Protenix's ways to choose another library's kernel.
KERNEL_CHOICE = re.compile(
    "use_.*kernels?|use_deepspeed_evo_attention|triangle_(multiplicative|attention)"
)

# Relative to the update. A GPU's kernels may multiply in TF32 whatever PyTorch's settings are.
TOLERANCES = {"cpu": 1e-4, "cuda": 5e-3}
SIXTEEN_BIT_TOLERANCE = 0.1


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
    gradients: dict[str, Any], made: Any, wiring: Any, residual: bool, tolerance: float
) -> None:
    """The same result may have other gradients, as after a detach()."""
    rounded = made.gradients(wiring, residual, torch.float32)
    for name, exact in made.gradients(wiring, residual, torch.float64).items():
        allowed = tolerance * exact.norm() + 4 * (rounded[name] - exact).norm()
        if not (gradients[name] - exact).norm() <= allowed:
            raise Differs(f"its gradient for {name} is not {made.layer}'s")
