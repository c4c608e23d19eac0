"""The one way from a public function to its op."""

import sys
from collections.abc import Sequence
from typing import Any, TypeVar

from hone import _eager
from hone._arrays import is_tensor
from hone._arrays.jax import needs_xla, unwrapped
from hone._dispatch import shortcuts
from hone._eager import BUILT_IN, Function

Array = TypeVar("Array")

# Dynamo must not trace into this. It declines by itself under every other tracer, since they show
# in the tensors' types or in a mode.
_run_shortcut = shortcuts.run


def call(name: str, /, *arguments: Array | None, **options: object) -> list[Array]:
    """A built-in op's outputs. The arguments are in the order of its signature.

    JAX arrays are not written. Their new values follow the outputs.
    """
    function = BUILT_IN[name]
    # As in call_function, whose frame a warm call can do without.
    torch = sys.modules.get("torch")
    if torch is not None and not torch.compiler.is_dynamo_compiling():
        outputs = _run_shortcut(function.signature, arguments, options)
        if outputs is not None:
            return outputs
    return _bind_and_run(function, arguments, options, ())


def call_function(
    function: Function,
    arguments: tuple[Any, ...],
    options: dict[str, object],
    labels: Sequence[str] = (),
) -> list[Any]:
    """`labels` are the arguments' names in messages, if not the operands' own."""
    torch = sys.modules.get("torch")
    if torch is not None and not torch.compiler.is_dynamo_compiling():
        outputs = _run_shortcut(function.signature, arguments, options)
        if outputs is not None:
            return outputs
    return _bind_and_run(function, arguments, options, labels)


def _bind_and_run(
    function: Function,
    arguments: tuple[Any, ...],
    options: dict[str, object],
    labels: Sequence[str],
) -> list[Any]:
    if not is_tensor(arguments[function.first_array(arguments)]):
        return call_plainly(function, arguments, options, labels)
    from hone.torch_ops import on_tensors

    return on_tensors(function, arguments, options, labels)


def call_plainly(
    function: Function,
    arguments: tuple[Any, ...],
    options: dict[str, object],
    labels: Sequence[str] = (),
) -> list[Any]:
    """With no operator or shortcut of PyTorch's."""
    given = unwrapped(arguments)
    if not needs_xla(given, function.written):
        return _eager.run(function, given, options, labels).outputs
    from hone.jax_ops import on_arrays

    return on_arrays(function, given, options, labels)


def one_or_all(results: Sequence[Any]) -> Any:
    """JAX adds the written arguments to a call's results."""
    return results[0] if len(results) == 1 else tuple(results)
