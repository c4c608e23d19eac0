"""Carries out what the binder asks for a call, on the arrays of any library."""

import functools
import numbers
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hone import _core, _dispatch
from hone._arrays import Library, library_of
from hone._arrays.jax import is_jax_scalar

_SLOW_ON_THE_HOST_BYTES = 64 << 20


class Function(NamedTuple):
    """A signature, with what torch.compile must be able to read of it in plain Python."""

    signature: _core.Signature
    name: str
    arguments: tuple[str, ...]
    scalars: tuple[bool, ...]
    written: tuple[bool, ...]
    is_traced: bool
    handle: str = ""
    """What finds a user's kernel again, even in another process: its manifest and edition."""

    @staticmethod
    def of(signature: _core.Signature) -> "Function":
        taken = [spec for spec in signature.operands if signature.takes(spec)]
        return Function(
            signature,
            signature.name,
            tuple(spec.name for spec in taken),
            tuple(spec.role == "scalar" for spec in taken),
            tuple(spec.role in ("out", "inout") for spec in taken),
            signature.is_traced,
        )

    def first_array(self, arguments: Sequence[Any]) -> int:
        """The one whose library and device the call takes."""
        for index, argument in enumerate(arguments):
            if argument is not None and not self.scalars[index]:
                return index
        return self.scalars.index(False)


BUILT_IN = {each.name: Function.of(each) for each in _core.builtin_signatures()}


def user_function(op: _core.Op) -> Function:
    return Function.of(op.signatures[0])._replace(handle=f"{op.edition}\n{op.manifest}")


@functools.cache
def function_of(handle: str) -> Function:
    edition, _, path = handle.partition("\n")
    return user_function(_core.find_edition(path, edition))


class Outcome(NamedTuple):
    outputs: list[Any]
    binding: _core.Binding
    prepared: _core.Prepared | None
    """None if the outputs are empty."""


def bind(
    function: Function,
    arguments: Sequence[Any],
    options: Mapping[str, object],
    labels: Sequence[str],
) -> tuple[Library, _core.Binding]:
    first = function.first_array(arguments)
    library = library_of(labels[first], arguments[first])
    given = [
        checked_number(label, argument) if is_scalar else _view(library, label, argument)
        for label, is_scalar, argument in zip(labels, function.scalars, arguments, strict=True)
    ]
    return library, function.signature.bind(given, _dispatch.checked_fields(options), labels)


def run(
    function: Function,
    arguments: Sequence[Any],
    options: Mapping[str, object],
    labels: Sequence[str] = (),
) -> Outcome:
    """An argument may also be an ArrayView of memory on the same device."""
    labels = labels or function.arguments
    library, binding = bind(function, arguments, options, labels)
    prepared = None
    if not binding.is_empty:
        prepared = _dispatch.prepare(function.signature.op, library.device, binding.fields)
        if library.device == "host":
            first = labels[function.first_array(arguments)]
            warn_if_slow_on_the_host(first, prepared.workspace_bytes, 7)

    words, outputs, copies, written = [], [], {}, []
    for operand in binding.operands:
        index, word = operand.argument, operand.bits
        if index is None:
            output, word = library.empty(operand.shape, operand.dtype, operand.is_column_major)
            outputs.append(output)
        elif operand.is_copied:
            copies[index] = library.copy(labels[index], arguments[index], operand.dtype)
            word = library.inspect(labels[index], copies[index]).address
        if index is not None and operand.is_written:
            written.append(index)
        words.append(word)
    if prepared is not None:
        library.enqueue(prepared, words)
    for index in written:
        if index in copies:
            arguments[index][...] = copies[index]
        library.note_written(arguments[index])
    return Outcome([library.adopt(output) for output in outputs], binding, prepared)


def warn_if_slow_on_the_host(label: str, size_bytes: int, stacklevel: int) -> None:
    if size_bytes > _SLOW_ON_THE_HOST_BYTES:
        warnings.warn(
            f"{label} is on the CPU, where hone emulates a GPU to check its kernels. At this size "
            "that takes minutes or more. Move the arrays to a GPU",
            RuntimeWarning,
            stacklevel=stacklevel,
        )


def _view(library: Library, label: str, array: Any) -> _core.ArrayView | None:
    if array is None or isinstance(array, _core.ArrayView):
        return array
    return library.inspect(label, array)


def checked_number(label: str, value: Any) -> int | float | None:
    value = _dispatch.bool_as_int(value.item() if is_jax_scalar(value) else value)
    if value is None:
        return None
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{label} must be a number, but is {value!r:.80}")
    return int(value) if isinstance(value, numbers.Integral) else float(value)
