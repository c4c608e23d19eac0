"""A call, parted into the arrays that JAX traces and the rest, which is fixed when it does."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.export
import jax.numpy as jnp
import numpy

from hone import _core, _dispatch, _eager
from hone._arrays.library import contiguous_view, type_name
from hone._eager import Function

Arrays = tuple[Any, ...]
"""One for each argument, with None for those that are not traced."""


class Call(NamedTuple):
    function: Function
    constants: tuple[Any, ...]
    """One for each argument: a number, the shape and type of an output, or None."""
    options: Mapping[str, object]
    labels: Sequence[str]

    def bind(self, arrays: Arrays) -> _core.Binding:
        given = [
            _eager.checked_number(label, constant)
            if is_scalar
            else _view(constant if array is None else array)
            for label, is_scalar, constant, array in zip(
                self.labels, self.function.scalars, self.constants, arrays, strict=True
            )
        ]
        options = _dispatch.checked_fields(self.options)
        try:
            return self.function.signature.bind(given, options, self.labels)
        except TypeError as error:
            # JAX has narrowed the array, so the caller may never have made one of that type.
            wanted = re.search(r"must be (u?int64|float64|complex128)", str(error))
            if wanted and is_missing(wanted[1]):
                raise TypeError(f"{error}. JAX has 64-bit types only with jax_enable_x64") from None
            raise

    def shape_of(self, arrays: Arrays, operand: _core.BoundOperand) -> tuple[int, ...]:
        """An argument keeps its own, which may be flat or longer than the op needs."""
        index = operand.argument
        if index is None:
            return tuple(operand.shape)
        return tuple((self.constants[index] if arrays[index] is None else arrays[index]).shape)


def split(
    function: Function,
    arguments: Sequence[Any],
    options: Mapping[str, object],
    labels: Sequence[str] = (),
) -> tuple[Call, Arrays]:
    signature, labels = function.signature, labels or function.arguments
    specs = filter(signature.takes, signature.operands)
    arrays = tuple(
        _scalar(label, spec, argument, function)
        if spec.role == "scalar"
        else _array(label, spec, argument)
        for label, spec, argument in zip(labels, specs, arguments, strict=True)
    )
    constants = tuple(
        argument if array is None else None
        for argument, array in zip(arguments, arrays, strict=True)
    )
    return Call(function, constants, options, labels), arrays


def returned(binding: _core.Binding) -> list[int]:
    """The indices of the op's outputs, and then of the arguments that it writes."""
    operands = list(enumerate(binding.operands))
    outputs = [index for index, each in operands if each.argument is None]
    return outputs + [index for index, each in operands if each.is_written]


def _array(label: str, spec: _core.OperandSpec, argument: Any) -> Any:
    if argument is None:
        return None
    is_only_a_type = isinstance(argument, jax.ShapeDtypeStruct) and spec.role == "out"
    if not (is_only_a_type or isinstance(argument, jax.Array | numpy.ndarray)):
        raise TypeError(f"{label} must be a JAX or NumPy array, but is {type_name(argument)}")
    if any(map(jax.export.is_symbolic_dim, argument.shape)):
        raise TypeError(f"{label} must have a fixed shape, but has {argument.shape}")
    if is_only_a_type:
        return None
    if isinstance(argument, numpy.ndarray) and argument.dtype.kind in "iu":
        narrowed = argument.astype(jax.dtypes.canonicalize_dtype(argument.dtype))
        if not numpy.array_equal(narrowed, argument):
            raise ValueError(f"{label} has values past 32 bits, which need jax_enable_x64")
    return jnp.asarray(argument)


def _scalar(label: str, spec: _core.OperandSpec, argument: Any, function: Function) -> Any:
    if not isinstance(argument, jax.Array):
        return None
    if spec.fields or spec.name in function.signature.options:
        raise TypeError(
            f"{label} goes with the shape, so it must be a Python number and not a JAX array. "
            "Leave it out, or list it in static_argnums"
        )
    kinds = ("bool", "integral", *["real floating"] * spec.is_floating)
    if argument.shape != () or not jnp.isdtype(argument.dtype, kinds):
        wanted = "a real number" if spec.is_floating else "an integer"
        raise TypeError(f"{label} must be {wanted}, but is {jax.typeof(argument)}")
    return argument


def is_missing(dtype: str) -> bool:
    """JAX has no 64-bit types by default."""
    return bool(jax.dtypes.canonicalize_dtype(jnp.dtype(dtype)) != dtype)


def _view(array: Any) -> _core.ArrayView | None:
    return None if array is None else contiguous_view(0, array.dtype.name, array.shape)
