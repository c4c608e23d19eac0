"""Finds a model's pair layers, and swaps those whose forward hone can stand in for."""

import inspect
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import torch

from hone._arrays.library import type_name
from hone._swap.comparison import KERNEL_CHOICE, Judge, verdict
from hone._swap.description import Description, Differs, Parts, Value, describe, describe_value
from hone._swap.memory import memory_of
from hone._swap.module import Forward, original_class, swapped_class
from hone._swap.stand_in import MASK, Call, CannotRun, X
from hone._swap.trials import Inputs

Arguments = dict[int | str, Value]


class Family(NamedTuple):
    """Modules that one forward can stand in for."""

    name: str
    has: Callable[[Any], bool]
    judge: Judge[Any]
    forward: Forward


def swap(
    model: Any, families: list[Family], skip: Iterable[Any], accuracy: str, workspace_limit: int
) -> list[str]:
    """The names that it swapped. It warns of each that it left and was not told to skip."""
    if accuracy not in ("fast", "full"):
        raise ValueError(f"accuracy must be fast or full, but is {accuracy!r}")
    modules = _named_modules(model)
    found = {name: each for name in modules for each in families if each.has(modules[name])}
    if not found:
        raise ValueError(
            "model has no module with the layers of an OpenFold, Protenix or Boltz "
            + ", ".join(each.name for each in families)
        )
    skipped = _skipped(modules, skip)
    reasons = {
        name: _reason(modules[name], family.judge)
        for name, family in found.items()
        if id(modules[name]) not in skipped
    }
    names = [name for name, reason in reasons.items() if reason is None]
    for name in names:
        modules[name].__class__ = swapped_class(
            original_class(modules[name]), accuracy, workspace_limit, found[name].forward
        )
    for reason in dict.fromkeys(filter(None, reasons.values())):
        left = ", ".join(name or "the model" for name in reasons if reasons[name] == reason)
        warnings.warn(f"hone did not swap {left}: {reason}", RuntimeWarning, stacklevel=3)
    return names


def unswap(model: Any) -> list[str]:
    modules = _named_modules(model)
    names = [name for name, each in modules.items() if original_class(each) is not type(each)]
    for name in names:
        modules[name].__class__ = original_class(modules[name])
    return names


def _named_modules(model: Any) -> dict[str, Any]:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, but is {type_name(model)}")
    return dict(model.named_modules(remove_duplicate=False))


def _skipped(modules: dict[str, Any], skip: Iterable[Any]) -> set[int]:
    if not isinstance(skip, Iterable):
        raise TypeError(f"skip must be a list of modules' names, but is {type_name(skip)}")
    skipped: set[int] = set()
    for pattern in [skip] if isinstance(skip, str) else skip:
        if not isinstance(pattern, str):
            raise TypeError(f"skip must hold modules' names, but has {type_name(pattern)}")
        names = [name for name in modules if name == pattern or fnmatchcase(name, pattern)]
        if not names:
            raise ValueError(f"skip has {pattern!r}, which matches the name of no module")
        skipped |= {id(each) for name in names for each in modules[name].modules()}
    return skipped


def _reason(module: Any, judge: Judge[Any]) -> str | None:
    """Why it must stay as it is."""
    if isinstance(module, torch.jit.ScriptModule):
        return "it is compiled by TorchScript"
    if "forward" in vars(module):
        return "it has had its forward replaced"
    description = _in_eval_mode(describe(module, kind=original_class(module)))
    memory = memory_of(description)
    devices = [each.device for each in module.parameters() if each.is_cuda]
    failure = None
    # Some layers run only on a GPU, which the model may have yet to be moved to.
    for on_gpu, leading in itertools.product((False, True), (1, 0)):
        if on_gpu and not torch.cuda.is_available():
            break
        device = "cpu"
        if on_gpu:
            device = str(devices[0]) if devices else f"cuda:{torch.cuda.current_device()}"
        has_run = False
        for call, flags in _calls(description, leading):
            found = verdict(judge, memory, call, device)
            if isinstance(found, CannotRun):
                failure = failure or str(found)
            elif not isinstance(found, Differs):
                has_run = True
            else:
                return f"with {' and '.join(flags)}, {found}" if flags else str(found)
        if has_run:
            return None
    return failure


def _in_eval_mode(description: Description) -> Description:
    """Dropout is no reason to refuse a module: calls in training mode are compared as they come."""
    parts = Parts(*description)
    attributes = dict(parts.attributes) | {"training": describe_value(False)}
    children = [(name, child and _in_eval_mode(child)) for name, child in parts.children]
    return parts._replace(attributes=tuple(attributes.items()), children=tuple(children))


def _calls(description: Description, leading: int) -> Iterator[tuple[Call, list[str]]]:
    """With each kind of mask, and with none, one or two of the forward's flags turned over."""
    mask_key, required, flags = _parameters(Parts(*description).forward)
    masks = [None, "floating", "bool"] if mask_key is not None else [None]
    turns = [each for count in range(3) for each in itertools.combinations(flags, count)]
    for turned, mask in itertools.product(turns, masks):
        arguments: Arguments = {0: X}
        if mask_key is not None:
            arguments[mask_key] = MASK if mask else describe_value(None)
        arguments |= {name: describe_value(False) for name in required}
        arguments |= {name: describe_value(not flags[name]) for name in turned}
        inputs = Inputs(leading, mask, (False,) * (leading + 2) if mask else ())
        words = ["a mask"] * bool(mask) + [f"{name}={not flags[name]}" for name in turned]
        yield Call(inputs, tuple(arguments.items())), words


def _parameters(forward: Any) -> tuple[int | str | None, list[str], dict[str, bool]]:
    """Where the mask goes, the other required parameters, and the flags with their defaults."""
    everything = list(inspect.signature(forward).parameters.values())
    named = [
        each for each in everything[2:] if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    required = [each.name for each in named if each.default is each.empty]
    flags = {each.name: each.default for each in named if isinstance(each.default, bool)}
    masks = [each.name for each in named if "mask" in each.name and each.name not in flags]
    mask_key: int | str | None = next(iter(masks + required), None)
    if mask_key is None and any(each.kind is each.VAR_POSITIONAL for each in everything[:2]):
        mask_key = 1
    required = [name for name in required if name != mask_key]
    flags |= dict.fromkeys(required, False)
    # Another library's kernel may take seconds to compile, so it waits until a call asks for it.
    return mask_key, required, {k: v for k, v in flags.items() if not KERNEL_CHOICE.fullmatch(k)}
