"""Describes a PyTorch module in hashable tuples, and builds a stand-in from a description.

A description has the classes, the plain attributes and the shapes of the tensors. Whatever else a
stand-in reads raises an error, so what holds for it holds for each module of that description.
torch.compile traces describe(), and so guards on all that it reads.
"""

import enum
import math
import operator
from collections.abc import Mapping
from types import BuiltinFunctionType, FunctionType
from typing import Any, NamedTuple, NoReturn

import torch
from torch._subclasses import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor

from hone._arrays.pytorch import PLAIN_TYPES

# torch.export runs a model on the last two.
TENSOR_TYPES = (*PLAIN_TYPES, FakeTensor, FunctionalTensor)
Value = tuple[Any, Any]
"""A kind and its content."""
UNKNOWN: Value = ("unknown", None)

_CONSTANT_TYPES = (bool, type(None), str, torch.dtype, torch.device)
_BOOKKEEPING = frozenset(vars(torch.nn.Module())) - {"training"} | {
    "_compiled_call_impl",
    "forward",
}
_MOST_ITEMS = 64
_MOST_DEPTH = 3


class Differs(Exception):
    """Why hone cannot stand in for a forward."""


class Parts(NamedTuple):
    """Names the items of a Description, since torch.compile can pass on only plain tuples."""

    kind: type
    forward: Any
    wrapping: str
    attributes: tuple[tuple[str, Value], ...]
    children: tuple[tuple[str, Any], ...]


Description = tuple[type, Any, str, tuple[tuple[str, Value], ...], tuple[tuple[str, Any], ...]]


def attribute_names(module: Any) -> tuple[Any, ...]:
    """Its own, then the same for each child. Older versions of torch.compile cannot trace this."""
    children = [() if each is None else attribute_names(each) for each in module._modules.values()]
    return tuple([name for name in vars(module) if name not in _BOOKKEEPING]), *children


def describe(module: Any, names: Any = None, kind: type | None = None) -> Description:
    """With `kind`, as if that were its class, and but for what runs around its forward."""
    own, *of_children = attribute_names(module) if names is None else names
    attributes = [(name, describe_value(getattr(module, name))) for name in own]
    for tensors in (module._parameters, module._buffers):
        attributes += [(name, describe_value(tensor)) for name, tensor in tensors.items()]
    children = [
        (name, None if child is None else describe(child, of_children[index]))
        for index, (name, child) in enumerate(module._modules.items())
    ]
    wrapping = ""
    if kind is None and len(module._forward_hooks) + len(module._forward_pre_hooks) > 0:
        wrapping = "has a hook"
    elif kind is None and "forward" in module.__dict__:
        wrapping = "has had its forward replaced"
    found: Any = type(module) if kind is None else kind
    return found, found.forward, wrapping, tuple(attributes), tuple(children)


def describe_value(value: Any, depth: int = _MOST_DEPTH) -> Value:
    kind = type(value)
    if kind in TENSOR_TYPES:
        return "tensor", tuple(value.shape)
    # These two change nothing, but make torch.compile take a symbol's value.
    if kind is int:
        return "int", operator.index(value)
    if kind is float:
        return "float", math.ldexp(value, 0)
    if kind in _CONSTANT_TYPES:
        return kind.__name__, value
    if isinstance(value, enum.Enum):
        return "constant", value
    if isinstance(value, (FunctionType, BuiltinFunctionType)):
        # Any other function may be a hook in all but name.
        return ("constant", value) if str(value.__module__).startswith("torch") else UNKNOWN
    if depth == 0 or (kind in (tuple, list, dict) and len(value) > _MOST_ITEMS):
        return UNKNOWN
    if kind in (tuple, list, torch.Size):
        return "sequence", (kind, tuple([describe_value(item, depth - 1) for item in value]))
    if kind is dict:
        fields = list(value.items())
    elif hasattr(kind, "__dataclass_fields__"):
        fields = [(name, getattr(value, name, None)) for name in kind.__dataclass_fields__]
    else:
        return UNKNOWN
    return "fields", (kind, tuple([(k, describe_value(v, depth - 1)) for k, v in fields]))


class _Unknown(torch.Tensor):
    """Takes the place of what a description leaves out."""

    label: str

    def __getattr__(self, name: str) -> NoReturn:
        self()

    def __call__(self, *_arguments: object, **_keywords: object) -> NoReturn:
        raise Differs(f"its forward uses {self.label}, which hone cannot take into account")

    @classmethod
    def __torch_function__(
        cls, function: Any, _types: Any, arguments: Any = (), keywords: Any = None
    ) -> NoReturn:
        leaves = torch.utils._pytree.tree_leaves((arguments, keywords))
        next(leaf for leaf in leaves if isinstance(leaf, cls))()


def build_value(value: Value, label: str) -> Any:
    kind, content = value
    if kind in ("tensor", "unknown"):
        unknown = torch.empty(0).as_subclass(_Unknown)
        unknown.label = label
        return unknown
    if kind == "sequence":
        return content[0](build_value(item, label) for item in content[1])
    if kind == "fields":
        fields = {name: build_value(item, f"{label}.{name}") for name, item in content[1]}
        if content[0] is dict:
            return fields
        made = object.__new__(content[0])
        for name, item in fields.items():
            object.__setattr__(made, name, item)
        return made
    return content


def build(description: Description, tensors: Mapping[str, Any], path: str = "") -> Any:
    """A stand-in that has `tensors`, which go by their names in a state_dict."""
    parts = Parts(*description)
    if parts.wrapping:
        raise Differs(f"{path[:-1]} {parts.wrapping}")
    module: Any = object.__new__(parts.kind)
    torch.nn.Module.__init__(module)
    for name, value in parts.attributes:
        if path + name in tensors:
            module._parameters[name] = tensors[path + name]
        else:
            vars(module)[name] = build_value(value, path + name)
    for name, child in parts.children:
        module._modules[name] = child and build(child, tensors, f"{path}{name}.")
    return module
