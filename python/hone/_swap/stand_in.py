"""Makes one call of a module's stand-in, and refuses effects that hone would not have."""

from contextlib import nullcontext
from typing import Any, NamedTuple

import torch

from hone._arrays.library import type_name
from hone._swap.description import Description, Differs, Value, build, build_value, describe
from hone._swap.layers import HasLayers, tensors_of
from hone._swap.trials import Example, Inputs

X: Value = ("x", None)
MASK: Value = ("mask", None)


class Call(NamedTuple):
    inputs: Inputs
    arguments: tuple[tuple[int | str, Value], ...]
    """By position, then by keyword."""
    dtype: Any = torch.float32
    """Of x."""
    is_contiguous: bool = True
    is_grad_enabled: bool = False
    needs_gradient: bool = False


class Effects(NamedTuple):
    y: Any
    writes_x: bool
    """Whether the result is written to x."""
    returns_x: bool
    gradients: dict[str, Any]
    """If the call needs them: of x and each weight, for the trial's upstream gradient."""


class CannotRun(Differs):
    """The forward raised an error, so what it computes is not known."""


class OutOfMemory(CannotRun):
    pass


def run_stand_in(description: Description, call: Call, made: Example, device: str) -> Effects:
    """The effects are on the device that `made` is on."""
    weights = {
        name: torch.nn.Parameter(weight.to(device, copy=True), requires_grad=call.needs_gradient)
        for name, weight in made.weights.items()
    }
    leaves = {"x": made.x.detach().requires_grad_(call.needs_gradient)} | weights
    x = laid_out(leaves["x"].to(device), call)
    mask = None if made.mask is None else made.mask.to(device, copy=True)
    y = call_stand_in(description, made.layout, call, weights, x, mask)
    home = made.x.device
    if mask is not None and not torch.equal(mask.to(home), made.mask):
        raise Differs("it writes to its mask")
    writes_x = not torch.equal(x.to(home), made.x.to(call.dtype))
    if writes_x and not torch.equal(x, y.to(x.dtype)):
        raise Differs("it writes something other than its result to its input")
    gradients = {}
    if call.needs_gradient:
        found = gradients_of(y, list(leaves.values()), made.upstream.to(y))
        gradients = {name: each.to(home) for name, each in zip(leaves, found, strict=True)}
    return Effects(y.detach().to(home), writes_x, y.data_ptr() == x.data_ptr(), gradients)


def laid_out(x: Any, call: Call) -> Any:
    """A copy with the type and the kind of strides that x has in the call."""
    if call.is_contiguous:
        return x.to(call.dtype, copy=True)
    flipped = x.transpose(-2, -3).to(call.dtype, copy=True, memory_format=torch.contiguous_format)
    return flipped.transpose(-2, -3)


def call_stand_in(
    description: Description,
    layout: HasLayers,
    call: Call,
    weights: dict[str, Any],
    x: Any,
    mask: Any,
) -> Any:
    module = build(description, weights)
    for name, tensor in tensors_of(module, layout).items():
        if tensor is not weights.get(name):
            raise Differs(f"{name} is not a plain tensor of its layer")
    given: dict[Any, Any] = {
        key: x if value == X else mask if value == MASK else build_value(value, f"argument {key}")
        for key, value in call.arguments
    }
    positional = [given.pop(key) for key in list(given) if isinstance(key, int)]
    before = describe(module)
    autocast = (
        nullcontext() if call.dtype == torch.float32 else torch.autocast(x.device.type, call.dtype)
    )
    with (
        torch.cuda.device_of(x),
        torch.set_grad_enabled(call.is_grad_enabled),
        autocast,
    ):
        try:
            y = type(module).forward(module, *positional, **given)
        except Differs:
            raise
        except Exception as error:
            raise _cannot_run("forward", error) from None
    if describe(module) != before or any(weight._version for weight in weights.values()):
        raise Differs("its forward changes the module")
    if not isinstance(y, torch.Tensor):
        raise Differs(f"it returns {type_name(y)}, not a tensor")
    if y.shape != x.shape:
        raise Differs(f"it returns the shape {tuple(y.shape)} for an input of {tuple(x.shape)}")
    return y


def gradients_of(y: Any, leaves: list[Any], upstream: Any) -> Any:
    try:
        return torch.autograd.grad(y, leaves, upstream)
    except Exception as error:
        raise _cannot_run("backward", error) from None


def _cannot_run(part: str, error: Exception) -> CannotRun:
    kind = OutOfMemory if isinstance(error, torch.OutOfMemoryError) else CannotRun
    return kind(f"its {part} raises {type(error).__name__}: {error!s:.200}")
