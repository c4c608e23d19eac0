"""A user's own kernel, from its manifest."""

import math
import numbers
import os
import struct
import warnings
from collections.abc import Sequence
from typing import Any

from hone import _core, _dispatch, _tuning
from hone._arrays import is_tensor, start_call
from hone._arrays.call import shape_of
from hone._dispatch import Value
from hone._dtypes import LONG_NAMES

_STRUCT_CODES = {"f32": "f", "f64": "d", "i8": "b", "i16": "h", "i32": "i", "i64": "q"}
_STRUCT_CODES |= {"u8": "B", "u16": "H", "u32": "I", "u64": "Q"}


def _bits_of(operand: _core.Operand, value: object) -> int:
    is_float = operand.type.startswith("f")
    if not isinstance(value, numbers.Real if is_float else numbers.Integral):
        kind = "a number" if is_float else "an integer"
        raise TypeError(f"{operand.name} must be {kind}, but is {value!r}")
    try:
        return int.from_bytes(struct.pack("<" + _STRUCT_CODES[operand.type], value), "little")
    except (struct.error, OverflowError):
        raise ValueError(f"{operand.name} is {value}, which overflows {operand.type}") from None


def _check_extents(name: str, has: tuple[int, ...], needs: tuple[int, ...]) -> None:
    """A flat buffer may be longer than needed. Other arrays may only group their rows otherwise."""
    count, needed = math.prod(has), math.prod(needs)
    if len(has) < 2 or len(needs) < 2:
        if count < needed:
            raise ValueError(f"{name} must have at least {needed} elements, but has {count}")
    elif has != needs and (len(has) == len(needs) or (count, has[-1]) != (needed, needs[-1])):
        raise ValueError(f"{name} must have the shape {needs} to fit the others, but has {has}")


def _fits_exactly(has: tuple[int, ...], needs: tuple[int, ...], defaults: Sequence[int]) -> bool:
    """Whether an array bears out extents that were worked out from a field's default."""
    if len(has) < 2 or len(needs) > 1:
        return math.prod(has) == math.prod(needs)
    # For a flat size such as rows * cols, its extents are all that can tell 8 by 8 from 4 by 16.
    return math.prod(has) == needs[0] and all(value in has for value in defaults)


class Kernel:
    """Reads a manifest and its sources as they are now. Calling it runs the best known config."""

    def __init__(self, manifest: str | os.PathLike[str]) -> None:
        self._op = _core.load_manifest(os.fspath(manifest))
        self._operands = self._op.operands
        self._fields = self._op.fields
        self.name = self._op.name
        for warning in self._op.warnings:
            warnings.warn(warning, stacklevel=2)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> None:
        """Run it on arrays that the caller has made, which it writes in place.

        Arguments go in the manifest's order, or by name. A scalar that is left out has the
        manifest's value. Shape fields go by name, unless a scalar or an array's size gives them.
        """
        given = self._bind(arguments, keywords)
        arrays = {o.name: given[o.name] for o in self._operands if o.role != "scalar"}
        first_name, first = next(iter(arrays.items()))
        if is_tensor(first):
            from hone._arrays.pytorch import refuse_gradients

            refuse_gradients(f"Kernel({self.name!r})", arrays.items())
        call = start_call(first_name, first)
        shape = self._shape(given)
        if len(shape) < len(self._fields):
            self._check_defaults(shape, given)
        prepared = _dispatch.prepare(self._op, call.device, shape)
        for operand in prepared.operands:
            name = operand.name
            if operand.role == "scalar":
                call.add_word(_bits_of(operand, given[name]) if name in given else operand.sample)
                continue
            _check_extents(name, tuple(shape_of(name, given[name])), tuple(operand.extents))
            dtype = LONG_NAMES[operand.type]
            if operand.type in ("u8", "i8"):
                dtype = call.dtype_of(name, given[name], [dtype, "bool"])
            add = call.add_input if operand.role == "in" else call.add_state
            add(name, given[name], dtype, alignment=operand.alignment)
        call.run_prepared(prepared)

    def tune(self, **options: Any) -> _tuning.TuneResult:
        """As hone.tune."""
        return _tuning.tune(self._op, **options)

    def choice(self, *, device: object = "cuda", **shape: Value) -> _dispatch.Choice:
        """As hone.choice."""
        return _dispatch.choice(self._op, device=device, **shape)

    def _bind(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        names = [operand.name for operand in self._operands]
        if len(arguments) > len(names):
            raise TypeError(f"{self.name} takes {names}, but {len(arguments)} arguments are given")
        given = dict(zip(names, arguments, strict=False))
        for name in keywords:
            if name in given:
                raise TypeError(f"{self.name}: {name} is given twice")
            if name not in names and name not in self._fields:
                known = list(dict.fromkeys(names + self._fields))
                raise TypeError(f"{self.name} has no argument or field {name!r}. It has {known}")
        given |= keywords
        missing = [o.name for o in self._operands if o.role != "scalar" and o.name not in given]
        if missing:
            raise TypeError(f"{self.name} needs the arrays {missing}")
        arrays = {o.name for o in self._operands if o.role != "scalar"}
        return {k: v if k in arrays else _dispatch.bool_as_int(v) for k, v in given.items()}

    def _check_defaults(self, shape: dict[str, Value], given: dict[str, Any]) -> None:
        """A field takes its default only if the arguments that depend on it agree with that."""
        values, operands = self._op.describe(shape)
        for operand in operands:
            name = operand.name
            defaults = {f: int(values[f]) for f in operand.depends_on if f not in shape}
            if not defaults or name not in given:
                continue
            if operand.role == "scalar":
                found, agrees = (
                    f"is {given[name]}",
                    _bits_of(operand, given[name]) == operand.sample,
                )
            else:
                has = shape_of(name, given[name])
                found = f"has the shape {has}"
                agrees = _fits_exactly(has, tuple(operand.extents), list(defaults.values()))
            if not agrees:
                taken = ", ".join(f"{field}={value}" for field, value in defaults.items())
                raise ValueError(
                    f"{name} {found}, which does not fit the default {taken}. "
                    f"Pass {' and '.join(defaults)} by name"
                )

    def _shape(self, given: dict[str, Any]) -> dict[str, Value]:
        scalars = [o for o in self._operands if o.role == "scalar" and o.name in given]
        arrays = [o for o in self._operands if o.role != "scalar"]
        array_names = {operand.name for operand in arrays}
        shape = {f: given[f] for f in self._fields if f in given and f not in array_names}
        for operand in scalars:
            value = given[operand.name]
            for field in filter(None, operand.fields):
                if shape.setdefault(field, value) != value:
                    raise ValueError(f"{operand.name} is {value}, but {field} is {shape[field]}")
        for operand in arrays:
            extents = shape_of(operand.name, given[operand.name])
            extents = (math.prod(extents),) if len(operand.fields) == 1 else extents
            if len(extents) == len(operand.fields):
                shape = dict(zip(operand.fields, extents, strict=True)) | shape
        shape.pop("", None)
        return _dispatch.checked_fields(shape)
