"""The class that a swapped module has, and the test of whether hone may take one of its calls."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo.comptime import comptime
from torch._dynamo.guards import install_guard
from torch.autograd import forward_ad
from torch.nn.modules import module as torch_modules

from hone._arrays.pytorch import needs_gradient
from hone._swap.comparison import Judge, verdict, with_default_kernels
from hone._swap.description import (
    TENSOR_TYPES,
    Description,
    Differs,
    attribute_names,
    describe_value,
)
from hone._swap.memory import Found, memory_of
from hone._swap.sizes import Pairs, check_size
from hone._swap.stand_in import MASK, Call, CannotRun, X
from hone._swap.trials import Maker

_FLOATS = (torch.float32, torch.bfloat16, torch.float16)
_OWN_MEMBERS = ("_hone_", "__", "forward", "extra_repr")
_compiling = threading.local()
Forward = Callable[[Any, type, tuple[Any, ...], dict[str, Any], str, int], Any]
"""Takes the module, its original class, the call's arguments and keywords, the accuracy and the
workspace limit. Returns the result, or None if the call is for the original forward."""


def original_class(module: Any) -> type:
    found: type = vars(type(module)).get("_hone_original", type(module))
    return found


@functools.cache
def swapped_class(original: Any, accuracy: str, workspace_limit: int, on_hone: Forward) -> type:
    """A subclass, so that a module keeps its identity, its methods and its hooks."""

    @functools.wraps(original.forward)
    def forward(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        y = None
        if type(self) is swapped:
            y = on_hone(self, original, arguments, keywords, accuracy, workspace_limit)
        return original.forward(self, *arguments, **keywords) if y is None else y

    def extra_repr(self: Any) -> str:
        return ", ".join(filter(None, [original.extra_repr(self), f"hone accuracy={accuracy}"]))

    def reduce(self: Any, _protocol: int) -> Any:
        # pickle could not find this class by its name.
        return (
            new_swapped,
            (original, accuracy, workspace_limit, on_hone),
            *original.__reduce_ex__(self, 2)[2:],
        )

    members = {
        "forward": forward,
        "extra_repr": extra_repr,
        "__reduce_ex__": reduce,
        "__module__": __name__,
        "_hone_attribute_names": _hone_attribute_names,
        "_hone_original": original,
    }
    swapped: type = type(original)(original.__name__, (original,), members)
    return swapped


@torch.compiler.assume_constant_result
def _hone_attribute_names(self: Any) -> Any:
    """Only as a method does it get the real module while torch.compile traces."""
    own, *of_children = attribute_names(self)
    # What was set on type(module) after the swap is not in the original class.
    added = [name for name in vars(type(self)) if not name.startswith(_OWN_MEMBERS)]
    return (*own, *added), *of_children


def new_swapped(original: type, accuracy: str, workspace_limit: int, on_hone: Forward) -> Any:
    """Pickles name this function and `on_hone`, so neither may be moved or renamed."""
    return object.__new__(swapped_class(original, accuracy, workspace_limit, on_hone))


def take_call(arguments: tuple[Any, ...], keywords: dict[str, Any], weights: list[Any]) -> Any:
    """x, the mask, and the items of the call's Inputs and arguments. None if hone cannot run it."""
    given: list[tuple[Any, Any]] = [*enumerate(arguments), *keywords.items()]
    tensors = [value for _, value in given if isinstance(value, torch.Tensor)]
    if len(tensors) not in (1, 2) or _is_watched():
        return None
    x, mask = tensors[0], tensors[1] if len(tensors) == 2 else None
    if mask is not None and mask.ndim > x.ndim:
        x, mask = mask, x
    inputs = _inputs(x, mask)
    if inputs is None or not _can_take(x, mask, weights):
        return None
    values = [
        (
            key,
            X
            if value is x
            else MASK
            if mask is not None and value is mask
            else describe_value(value),
        )
        for key, value in given
    ]
    return x, mask, inputs, tuple(values)


def _is_watched() -> bool:
    """By a hook on every module, or by a way of taking derivatives that requires_grad hides."""
    return bool(
        len(torch_modules._global_forward_hooks) + len(torch_modules._global_forward_pre_hooks) > 0
        or forward_ad._current_level >= 0
        or torch._C._are_functorch_transforms_active()
    )


def _inputs(x: Any, mask: Any) -> tuple[Any, ...] | None:
    """The items of an Inputs, if the shapes are those of pairs."""
    if x.ndim < 3 or x.shape[-3] != x.shape[-2]:
        return None
    if mask is None:
        return x.ndim - 3, None, ()
    if mask.ndim >= x.ndim or mask.is_complex():
        return None
    broadcast = []
    for axis in range(-mask.ndim, 0):
        if mask.shape[axis] == x.shape[axis - 1]:
            broadcast.append(False)
        elif mask.shape[axis] == 1:
            broadcast.append(True)
        else:
            return None
    if all(broadcast):
        # A trial could not tell one number that masks from one that does something else.
        return None
    floating = "floating" if mask.is_floating_point() else "integer"
    return x.ndim - 3, "bool" if mask.dtype == torch.bool else floating, tuple(broadcast)


def _can_take(x: Any, mask: Any, weights: list[Any]) -> bool:
    device = x.device
    for tensor in (x, mask, *weights):
        if tensor is not None and (
            type(tensor) not in TENSOR_TYPES
            or tensor.device != device
            or (tensor is not mask and tensor.dtype not in _FLOATS)
        ):
            return False
    return device.type in ("cpu", "cuda") and not needs_gradient([mask])


def pairs_of(x: Any) -> Pairs | None:
    """None while torch.compile traces, as only constants can be passed to judge_call() then."""
    if not torch.compiler.is_dynamo_compiling():
        return tuple(x.shape)[:-1]
    comptime(_set_pairs_aside)
    return None


def _set_pairs_aside(context: Any) -> None:
    _compiling.pairs = tuple(context.get_local("x").as_fake().shape)[:-1]


def judge_call(
    judge: Judge[Found],
    make: Maker,
    description: Description,
    call: Call,
    device: str,
    pairs: Pairs | None,
) -> Found | None:
    memory = memory_of(description)
    if pairs is None:
        pairs = vars(_compiling).pop("pairs")
        install_guard(memory.guard)

    def judged(call: Call) -> Found | Differs:
        found = verdict(judge, memory, call, device)
        if isinstance(found, Differs):
            return found
        checked = check_size(memory, make, found, call, device, pairs)
        return checked if isinstance(checked, Differs) else found

    found = judged(call)
    if isinstance(found, CannotRun):
        # A kernel that is not installed, or not for this device, is one that hone can replace.
        found = judged(with_default_kernels(description, call))
    return None if isinstance(found, Differs) else found
