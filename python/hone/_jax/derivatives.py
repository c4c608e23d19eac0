"""Gives each op its derivatives: QR's, TriMul's, or a clear error."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from hone._eager import BUILT_IN
from hone._jax import batching, qr
from hone._jax.call import Arrays, Call

_TRIMUL_BACKWARD_OPTIONS = BUILT_IN["trimul_backward"].signature.options


def _without_derivative(call: Call, arrays: Arrays, complaint: str = "") -> list[Any]:
    @jax.custom_jvp
    def run(given: Arrays) -> list[Any]:
        return batching.run(call, given)

    @run.defjvp
    def refuse(*_: Any) -> Any:
        raise RuntimeError(
            complaint
            or f"hone's {call.function.name} has no derivative. Pass its arguments through "
            "jax.lax.stop_gradient, or give it one with jax.custom_vjp"
        )

    return list(run(arrays))


def _trimul(call: Call, arrays: Arrays) -> list[Any]:
    """The arguments are x, the mask, the weights and eps."""
    saves = call.function.name == "trimul_saving"
    once = functools.partial(
        _without_derivative, complaint="hone's TriMul has no second derivative"
    )
    options = {name: call.options[name] for name in _TRIMUL_BACKWARD_OPTIONS}

    @jax.custom_vjp
    def update(given: Arrays) -> Any:
        # With no gradient to come, nothing need be saved.
        plain = call._replace(function=BUILT_IN["trimul"], options={"workspace": 0, **call.options})
        return once(plain, given)[0]

    def forward(primals: Arrays) -> Any:
        if primals[1] is not None and primals[1].perturbed:
            raise RuntimeError(
                "hone's TriMul has no gradient for its mask. Pass it through jax.lax.stop_gradient"
            )
        # JAX 0.10 trips over a NumPy array that vmap maps. Under jit the copy is no work.
        given = jax.tree.map(
            lambda each: each.value if each.perturbed else jnp.copy(each.value), primals
        )
        y, *planes = once(call, given)
        return y, (given, planes)

    def backward(saved: tuple[Arrays, list[Any]], dy: Any) -> Any:
        given, planes = saved
        if isinstance(dy, jax.custom_derivatives.SymbolicZero) or dy.size == 0:
            return ((None,) * len(given),)
        function = BUILT_IN["trimul_backward_saved" if saves else "trimul_backward"]
        constants = call.constants + (None,) * (1 + len(planes))
        dx, *of_weights = once(
            Call(function, constants, options, function.arguments), (*given, dy, *planes)
        )
        gradients = zip(given, [dx, None, *of_weights, None], strict=True)
        return (
            tuple(
                None if primal is None or gradient is None else gradient.astype(primal.dtype)
                for primal, gradient in gradients
            ),
        )

    update.defvjp(forward, backward, symbolic_zeros=True)
    return [update(arrays)]


_RULES: dict[str, Callable[[Call, Arrays], list[Any]]] = {
    "qr": qr.run,
    "trimul": _trimul,
    "trimul_saving": _trimul,
}


def run(call: Call, arrays: Arrays) -> list[Any]:
    rule = None if call.function.handle else _RULES.get(call.function.name)
    return (rule or _without_derivative)(call, arrays)
