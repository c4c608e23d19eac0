"""Runs a batched op on a list of arrays of any sizes, with one call for those that are alike."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from hone._arrays import is_tensor


def _stack_function(array: Any) -> Callable[[list[Any]], Any] | None:
    if is_tensor(array):
        library = sys.modules["torch"]
    elif (cupy := sys.modules.get("cupy")) is not None and isinstance(array, cupy.ndarray):
        library = cupy
    elif hasattr(array, "__array_namespace__"):
        library = array.__array_namespace__()
    else:
        return None
    stack: Callable[[list[Any]], Any] = library.stack
    return stack


def _kind(index: int, array: Any) -> object:
    # A stack of vectors would pass for a matrix.
    if _stack_function(array) is None or array.ndim < 2:
        return index
    # A stack has one backward pass, which would give NaN to an unused singular matrix.
    if is_tensor(array) and array.requires_grad and sys.modules["torch"].is_grad_enabled():
        return index
    # A JAX tracer has no device.
    device = str(getattr(array, "device", None))
    return type(array), tuple(array.shape), array.dtype, device


def map_stacked(
    run: Callable[[Any], list[Any]], name: str, arrays: Sequence[Any]
) -> list[list[Any]]:
    """The outputs of run(array) for each array. Those of one stack are views of one array."""
    groups: dict[object, list[int]] = {}
    for index, array in enumerate(arrays):
        groups.setdefault(_kind(index, array), []).append(index)
    results: list[list[Any]] = [[] for _ in arrays]
    for indices in groups.values():
        members = [arrays[index] for index in indices]
        stack = _stack_function(members[0]) if len(members) > 1 else None
        try:
            outputs = run(members[0] if stack is None else stack(members))
        except (TypeError, ValueError) as error:
            raise type(error)(f"For {name}[{indices[0]}]: {error}") from None
        for output in outputs:
            # An output that is left out has the shape (0,), whatever the batch.
            parts = [output] * len(indices) if stack is None or output.ndim == 1 else list(output)
            for index, part in zip(indices, parts, strict=True):
                results[index].append(part)
    return results
