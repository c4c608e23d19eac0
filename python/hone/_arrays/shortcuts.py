"""A repeated eager call on plain tensors, which takes a few microseconds.

A call's checks depend only on its tensors' shapes, types and devices. Once those have passed, what
is left is to make the outputs and to launch.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad

from hone import _core, _dispatch
from hone._arrays.pytorch import PLAIN_TYPES, enqueue, note_written

_CAPACITY = 4096
_ALIGNMENT = 16


class Shortcut(NamedTuple):
    """For an op whose operands are outputs of one shape, then the tensors in the order given."""

    prepared: _core.Prepared
    output_count: int
    output_shape: Sequence[int] | None
    """None if it is that of the first tensor."""
    written: Sequence[int]


_known: dict[tuple[Any, ...], Shortcut] = {}
_dispatch.on_refresh(_known.clear)


def _describe(key: list[Any], tensors: Sequence[Any]) -> list[int] | None:
    """Add the tensors to the key. Return their addresses, if all can be used as they are."""
    addresses = []
    for tensor in tensors:
        if tensor is None:
            key.append(None)
            addresses.append(0)
            continue
        if type(tensor) not in PLAIN_TYPES or tensor.layout is not torch.strided:
            return None
        address = tensor.data_ptr()
        if address % _ALIGNMENT or not address or not tensor.is_contiguous() or tensor.is_neg():
            return None
        if tensor.requires_grad and torch.is_grad_enabled():
            return None
        key += tensor.shape, tensor.dtype, tensor.device
        addresses.append(address)
    return addresses


def remember(key: list[Any], tensors: Sequence[Any], shortcut: Shortcut) -> None:
    if len(_known) >= _CAPACITY:
        _known.clear()
    if _describe(key, tensors) is not None:
        _known[tuple(key)] = shortcut


def try_shortcut(key: list[Any], tensors: Sequence[Any]) -> list[Any] | None:
    """The outputs, or None if the call must go the long way."""
    addresses = _describe(key, tensors)
    if addresses is None or forward_ad._current_level >= 0:
        return None
    shortcut = _known.get(tuple(key))
    if shortcut is None:
        return None
    prepared, output_count, output_shape, written = shortcut
    first = tensors[0]
    outputs = []
    for _ in range(output_count):
        output = torch.empty_like(first) if output_shape is None else first.new_empty(output_shape)
        addresses.insert(len(outputs), output.data_ptr())
        outputs.append(output)
    enqueue(prepared, addresses, first.get_device())
    for index in written:
        note_written(tensors[index])
    return outputs
