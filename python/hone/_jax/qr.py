"""QR as a primitive of JAX's, with derivatives of any order.

jax.custom_jvp would be simpler, but differentiating a scan drops that rule from the loop's body,
and a second derivative then has none.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive, jaxpr_as_fun
from jax.interpreters import ad, mlir
from jax.interpreters.batching import primitive_batchers

from hone._jax import batching
from hone._jax.call import Arrays, Call
from hone._qr_limits import check_differentiable

# A GPU would otherwise round the factors to TF32.
_product = functools.partial(jnp.matmul, precision="highest")

_qr = Primitive("hone_qr")
_qr.multiple_results = True


def run(call: Call, arrays: Arrays) -> list[Any]:
    return _bind(lambda a: batching.run(call, (a,)), arrays[0], call.options["mode"])


def _bind(factor: Callable[[Any], Any], a: Any, mode: object) -> list[Any]:
    """Tracing it now fixes the pins and the cache, as for any other op."""
    return list(_qr.bind(a, traced=jax.make_jaxpr(factor)(a), mode=mode))


def _evaluate(a: Any, *, traced: Any, **_: object) -> Any:
    return jaxpr_as_fun(traced)(a)


def _batched(arrays: Arrays, axes: Sequence[int], *, traced: Any, mode: object) -> Any:
    a = jnp.moveaxis(arrays[0], axes[0], 0)
    return _bind(jax.vmap(jaxpr_as_fun(traced)), a, mode), [0, 0]


def _tangents(primals: Arrays, given: Arrays, *, traced: Any, mode: object) -> Any:
    """JAX transposes this for the gradient, and differentiates it for higher orders."""
    q, r = _qr.bind(*primals, traced=traced, mode=mode)
    (da,) = given
    k, n = r.shape[-2:]
    check_differentiable(mode, k, n)
    solved = jax.lax.linalg.triangular_solve(r[..., :k], da[..., :k])
    inner = _product(q.mT, solved)
    # Q'dQ is skew-symmetric, and dR R^-1 has nothing below its diagonal.
    skew = jnp.tril(inner, -1) - jnp.tril(inner, -1).mT
    dq = solved - _product(q, inner - skew)
    return [q, r], [dq, jnp.triu(_product(q.mT, da) - _product(skew, r))]


_qr.def_impl(_evaluate)
_qr.def_abstract_eval(lambda _, *, traced, mode: traced.out_avals)
mlir.register_lowering(_qr, mlir.lower_fun(_evaluate, multiple_results=True))
primitive_batchers[_qr] = _batched
ad.primitive_jvps[_qr] = _tangents
