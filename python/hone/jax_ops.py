"""hone's ops under jax.jit, vmap and grad, through XLA's foreign function interface.

Importing this registers them. The first such call does so too, so it is needed only to run an
exported program.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from hone._arrays.jax import any_is_traced
from hone._eager import Function, warn_if_slow_on_the_host
from hone._jax import derivatives, ffi
from hone._jax.call import Arrays, split
from hone._results import PackedTrimul

ffi.register()
jax.tree_util.register_dataclass(
    PackedTrimul, ["data"], ["dim", "hidden", "dtype", "accuracy", "gate", "eps"]
)


def on_arrays(
    function: Function,
    arguments: Sequence[Any],
    options: Mapping[str, object],
    labels: Sequence[str],
) -> list[Any]:
    """The op's outputs, and then the new values of the arguments that it writes."""
    call, arrays = split(function, arguments, options, labels)
    if jax.default_backend() == "cpu":
        size = sum(each.size * each.dtype.itemsize for each in jax.tree.leaves(arrays))
        warn_if_slow_on_the_host(call.labels[function.first_array(arguments)], size, 6)
    if not any_is_traced(arrays):
        return ffi.enqueue(call, arrays)
    return derivatives.run(call, _varying_alike(_gathered(arrays)))


def _gathered(arrays: Arrays) -> Arrays:
    """An op needs whole arrays. Where types show their sharding, JAX wants that said."""
    if not jax.sharding.get_abstract_mesh().explicit_axes:
        return arrays
    return tuple(jax.sharding.reshard(arrays, jax.sharding.PartitionSpec()))


def _varying_alike(arrays: Arrays) -> Arrays:
    """Under shard_map, types every array as differing over each axis that any of them does.

    The results take that type, and JAX then sums the gradients of what the shards share.
    """
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return arrays
    always = jnp.stack([jnp.ones_like(each, bool, ()) for each in jax.tree.leaves(arrays)]).all()
    return tuple(jax.tree.map(lambda each: jnp.where(always, each, each), arrays))
