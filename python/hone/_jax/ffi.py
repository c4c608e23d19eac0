"""A call as a custom call of XLA's, which python/xla/handlers.cpp runs."""

import ctypes
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy

from hone import _core, _dispatch
from hone._jax.call import Arrays, Call, is_missing, returned

TARGET = "hone"


def register() -> None:
    handlers = ctypes.CDLL(str(Path(_core.__file__).with_name("lib") / "libhone_xla.so"))
    for platform, handler in (("cpu", handlers.hone_xla_cpu), ("CUDA", handlers.hone_xla_cuda)):
        jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(handler), platform)
    _dispatch.on_refresh.append(handlers.hone_xla_refresh)


def enqueue(call: Call, arrays: Arrays) -> list[Any]:
    binding = call.bind(arrays)
    operands = binding.operands
    # Both are by the operand's index. A written argument is in both, as one buffer.
    inputs = {
        index: _encoded(call, each.argument, arrays[each.argument], each.dtype)
        for index, each in enumerate(operands)
        if each.argument is not None and arrays[each.argument] is not None
    }
    results = {index: _result_type(call, arrays, operands[index]) for index in returned(binding)}
    for index, like in results.items():
        is_only_a_type = operands[index].argument is not None and index not in inputs
        if is_only_a_type and like.size > math.prod(operands[index].shape):
            # The kernel writes only the start, and XLA does not clear a result's memory.
            inputs[index] = jnp.zeros_like(_first(arrays), like.dtype, like.shape)
    places = {index: place for place, index in enumerate([*inputs, *results])}
    aliases = {
        place: places[index] - len(inputs) for place, index in enumerate(inputs) if index in results
    }

    op = call.function.signature.op
    attributes = {
        "op": op.manifest or op.name,
        "edition": op.edition,
        "cache": _dispatch.cache_setting(),
        "fields": _dictionary(binding.fields),
        "places": numpy.array([places.get(index, -1) for index in range(len(operands))], "int64"),
        "words": numpy.array([each.bits for each in operands], "uint64"),
    }
    if (pinned := _dispatch.pinned_config(op)) is not None:
        attributes["pinned"] = _dictionary(pinned)
    if binding.is_empty:
        outputs = [inputs.get(index, jnp.zeros_like(like)) for index, like in results.items()]
    else:
        run = jax.ffi.ffi_call(TARGET, list(results.values()), input_output_aliases=aliases)
        outputs = run(*inputs.values(), **attributes)
    return [
        _decoded(output, operands[index].dtype)
        for index, output in zip(results, outputs, strict=True)
    ]


def _dictionary(values: Mapping[str, _dispatch.Value]) -> dict[str, object]:
    kinds = {int: numpy.int64, float: numpy.float64, str: str}
    return {name: kinds[type(value)](value) for name, value in values.items()} | {
        "*": " ".join(values)
    }


def _encoded(call: Call, argument: int, array: Any, dtype: str) -> Any:
    if call.function.scalars[argument]:
        # It keeps its value, so that the handler can refuse one that the kernel's type cannot hold.
        is_real = jnp.isdtype(array.dtype, "real floating")
        return (
            array if array.dtype.itemsize >= 4 else array.astype("float32" if is_real else "int32")
        )
    if not is_missing(dtype):
        return array.astype(dtype)
    # A 64-bit integer that JAX lacks travels as a pair of words.
    return jnp.stack([array.astype("uint32"), (-(array < 0).astype("int32")).astype("uint32")], -1)


def _decoded(array: Any, dtype: str) -> Any:
    return array[..., 0].astype(dtype.replace("64", "32")) if is_missing(dtype) else array


def _result_type(call: Call, arrays: Arrays, operand: _core.BoundOperand) -> Any:
    shape, dtype = call.shape_of(arrays, operand), operand.dtype
    if is_missing(dtype):
        # What a user's kernel writes need not fit 32 bits.
        if operand.argument is not None:
            label = call.labels[operand.argument]
            raise TypeError(f"{label} must be {dtype}, which JAX has only with jax_enable_x64")
        shape, dtype = (*shape, 2), "uint32"
    # Under shard_map a type also says over which of the mesh's axes its values differ.
    return jax.typeof(jnp.zeros_like(_first(arrays), dtype, ())).update(shape=shape)


def _first(arrays: Arrays) -> Any:
    return next((each for each in arrays if each is not None), 0)
