"""vmap. It is one larger call where the op has a batch of its own, and else a loop."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from hone import _core
from hone._jax import ffi
from hone._jax.call import Arrays, Call, returned


def run(call: Call, arrays: Arrays) -> list[Any]:
    @jax.custom_batching.custom_vmap
    def single(*given: Any) -> list[Any]:
        return ffi.enqueue(call, given)

    @single.def_vmap
    def batched(size: int, is_mapped: Sequence[bool | None], *given: Any) -> Any:
        mapped = {index: given[index] for index, flag in enumerate(is_mapped) if flag}
        one = tuple(
            jax.ShapeDtypeStruct(each.shape[1:], each.dtype) if index in mapped else each
            for index, each in enumerate(given)
        )
        binding = call.bind(one)
        if _can_merge(call, binding, mapped):
            outputs = _merged(call, binding, size, one, mapped)
        else:
            outputs = jax.lax.map(lambda slices: run(call, _replaced(given, slices)), mapped)
        return outputs, [True] * len(outputs)

    return list(single(*arrays))


def _replaced(arrays: Arrays, replacements: dict[int, Any]) -> Arrays:
    return tuple(replacements.get(index, each) for index, each in enumerate(arrays))


def _can_merge(call: Call, binding: _core.Binding, mapped: dict[int, Any]) -> bool:
    """Not if the calls differ in something that a batch shares, such as the weights."""
    return bool(call.function.signature.samples) and all(
        each.sample_shape is not None for each in binding.operands if each.argument in mapped
    )


def _merged(
    call: Call, binding: _core.Binding, size: int, one: Arrays, mapped: dict[int, Any]
) -> list[Any]:
    samples = size * int(binding.values[call.function.signature.samples])
    merged = {}
    for operand in binding.operands:
        index = operand.argument
        if index is not None and one[index] is not None and operand.sample_shape is not None:
            array = jnp.broadcast_to(mapped.get(index, one[index]), (size, *one[index].shape))
            merged[index] = array.reshape(samples, *operand.sample_shape)
    return [
        output.reshape(size, *call.shape_of(one, binding.operands[index]))
        for index, output in zip(returned(binding), run(call, _replaced(one, merged)), strict=True)
    ]
