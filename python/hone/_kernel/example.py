"""A call's own arguments as the data to tune on, with what a Python function makes of them."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from hone import _core, _eager
from hone._arrays import Library, library_of
from hone._arrays.jax import unwrapped, writable_stand_in
from hone._dispatch import Value
from hone._kernel.arguments import Arguments
from hone._tuning import TestData


class Example(NamedTuple):
    device: str
    fields: dict[str, Value]
    data: TestData


def example_of(
    function: _eager.Function,
    arguments: Arguments,
    given: Sequence[Any],
    fields: Mapping[str, object],
    reference: Callable[..., Any] | None,
) -> Example:
    given = [
        writable_stand_in(value) if is_written else value
        for value, is_written in zip(unwrapped(given), function.written, strict=True)
    ]
    library, binding = _eager.bind(function, given, fields, function.arguments)
    operands = dict(zip(function.arguments, binding.operands, strict=True))
    roles = {spec.name: spec.role for spec in function.signature.operands}
    data = TestData({}, {}, {})
    copies: dict[str, Any] = {}
    for (name, operand), is_scalar, value in zip(
        operands.items(), function.scalars, given, strict=True
    ):
        if is_scalar:
            copies[name] = data.scalars[name] = operand.number
        else:
            copies[name] = library.copy(name, library.detached(value), operand.dtype)
            if roles[name] != "out":
                data.arrays[name] = library.to_bytes(copies[name])
    if reference is not None:
        written = [name for name, operand in operands.items() if operand.is_written]
        inputs = [copies[name] for name in copies if roles[name] in ("in", "inout")]
        known = binding.values | arguments.by_name(list(copies.values()))
        results = _by_name(_call(reference, known, inputs), written)
        for name in written:
            if results is not None and name not in results and roles[name] == "out":
                raise ValueError(f"the reference gives no value for {name}")
            result = (results or {}).get(name, copies[name])
            checked = _like(library, name, result, copies[name], operands[name])
            data.expected[name] = library.to_bytes(checked)
    return Example(library.device, binding.fields, data)


def _call(reference: Callable[..., Any], known: dict[str, Any], inputs: list[Any]) -> Any:
    """A function whose parameters have no names, such as torch.matmul, gets the input arrays."""
    try:
        parameters = list(inspect.signature(reference).parameters.values())
    except ValueError:
        return reference(*inputs)
    kinds = {each.kind for each in parameters}
    if kinds & {inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.VAR_POSITIONAL}:
        return reference(*inputs)
    for each in parameters:
        if each.name not in known and each.default is each.empty and each.kind != each.VAR_KEYWORD:
            raise TypeError(f"the reference takes {each.name}, but the kernel has {list(known)}")
    if inspect.Parameter.VAR_KEYWORD in kinds:
        return reference(**known)
    return reference(**{each.name: known[each.name] for each in parameters if each.name in known})


def _by_name(result: Any, written: list[str]) -> Mapping[str, Any] | None:
    if result is None:
        return None
    if isinstance(result, Mapping):
        if unknown := [name for name in result if name not in written]:
            raise ValueError(f"the reference gives {unknown}, but the kernel writes {written}")
        return result
    results = result if isinstance(result, tuple) else (result,)
    if len(results) != len(written):
        raise ValueError(
            f"the kernel writes {written}, but the reference gives {len(results)} arrays. "
            "Return a dict by name"
        )
    return dict(zip(written, results, strict=True))


def _like(library: Library, name: str, result: Any, array: Any, operand: _core.BoundOperand) -> Any:
    """The reference's result for an array, in that one's library and type."""
    import numpy

    label = f"the reference's {name}"
    if not hasattr(result, "__dlpack_device__"):
        result = numpy.asarray(result)
    own = library_of(label, result)
    result = own.detached(result)
    has = [extent for extent in result.shape if extent != 1]
    fits = [[extent for extent in each if extent != 1] for each in (array.shape, operand.shape)]
    if has not in fits and has != [math.prod(operand.shape)]:
        raise ValueError(
            f"{label} must have the shape {tuple(array.shape)}, but has {tuple(result.shape)}"
        )
    if type(own) is not type(library) or own.device != library.device:
        result = library.from_numpy(numpy.ascontiguousarray(own.to_numpy(result)))
    return library.copy(label, result, operand.dtype)
