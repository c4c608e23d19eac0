"""Tells the calls that go through XLA, without importing JAX."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any


def is_jax_array(value: object) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(value, jax.Array | jax.ShapeDtypeStruct)


def is_jax_scalar(value: Any) -> bool:
    """One whose value is known, so not a tracer."""
    jax = sys.modules.get("jax")
    is_array = jax is not None and isinstance(value, jax.Array)
    return is_array and not any_is_traced([value]) and value.shape == ()


def unwrapped(values: Sequence[Any]) -> Sequence[Any]:
    """Takes the arrays out of holders such as Flax's nnx.Param, as jax.numpy does."""
    if "jax" not in sys.modules:
        return values
    # A tracer has that attribute too, as None.
    return [
        each.__jax_array__() if getattr(each, "__jax_array__", None) else each for each in values
    ]


def needs_xla(arguments: Sequence[Any], is_written: Sequence[bool]) -> bool:
    """DLPack serves for an array on one device that an op only reads."""
    return "jax" in sys.modules and any(
        is_jax_array(each) and (written or any_is_traced([each]) or _is_sharded(each))
        for each, written in zip(arguments, is_written, strict=True)
    )


def writable_stand_in(value: Any) -> Any:
    """A new array, which nothing else can see change, for a JAX array or a ShapeDtypeStruct."""
    if not is_jax_array(value):
        return value
    jax = sys.modules["jax"]
    if isinstance(value, jax.Array):
        return jax.numpy.copy(value)
    return jax.numpy.zeros(value.shape, value.dtype, device=value.sharding)


def placed_like(array: Any, values: Any) -> Any:
    """On a JAX array's device, and bound to that only if the array is."""
    jax = sys.modules["jax"]
    with jax.default_device(array.device):
        return jax.device_put(values, array.device if array.committed else None)


def _is_sharded(array: Any) -> bool:
    return array.sharding is not None and len(array.sharding.device_set) > 1


def any_is_traced(values: Iterable[object]) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and any(isinstance(each, jax.core.Tracer) for each in values)
