"""Batched Householder QR."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, TypeVar, overload

from hone import _lists, _out
from hone._calls import call
from hone._results import GeqrfResult, QRResult

Array = TypeVar("Array")
Accuracy = Literal["full", "fast"]
Mode = Literal["reduced", "complete", "r"]


def geqrf(a: Any, *, accuracy: Accuracy = "full", in_place: bool = False) -> GeqrfResult:
    """LAPACK's compact QR of each matrix, as torch.geqrf returns it.

    Args:
        a: float32 or float64 [..., m, n]. Row-major and column-major arrays, with or without gaps,
            are read where they are.
        accuracy: "full" is LAPACK's. "fast" lets the tuner choose updates that round to fp16.
        in_place: Put the factors in `a`, and return that. A JAX array itself stays as it is.

    Returns:
        (a, tau). That `a` has R on and above the diagonal and the reflectors below it, and tau is
        [..., min(m, n)].
    """
    if in_place:
        tau, *of_jax = call("geqrf_", a, accuracy=accuracy)
        return GeqrfResult(of_jax[0] if of_jax else a, tau)
    return GeqrfResult(*call("geqrf", a, accuracy=accuracy))


def orgqr(h: Array, tau: Array, *, accuracy: Accuracy = "full") -> Array:
    """The first min(m, n) columns of Q, from what geqrf returned.

    Args:
        h: [..., m, n], with the reflectors below the diagonal.
        tau: [..., k] of h's type, where k is at most min(m, n).
        accuracy: As for geqrf.
    """
    return call("orgqr", h, tau, accuracy=accuracy)[0]


@overload
def qr(
    a: list[Any] | tuple[Any, ...], mode: Mode = ..., *, accuracy: Accuracy = ...
) -> list[QRResult]: ...


@overload
def qr(
    a: Any, mode: Mode = ..., *, out: Sequence[Any] | None = ..., accuracy: Accuracy = ...
) -> QRResult: ...


def qr(
    a: Any,
    mode: Mode = "reduced",
    *,
    out: Sequence[Any] | None = None,
    accuracy: Accuracy = "full",
) -> QRResult | list[QRResult]:
    """Q and R of each matrix, as torch.linalg.qr returns them.

    In PyTorch and JAX it is differentiable, and works under vmap and the other transforms.

    Args:
        a: [..., m, n], as for geqrf. A list of such arrays, of any sizes, gives a list of results.
        mode: With k = min(m, n), "reduced" gives Q [..., m, k] and R [..., k, n]; "complete" gives
            [..., m, m] and [..., m, n]; "r" gives an empty Q and R [..., k, n].
        out: Two arrays to copy Q and R into, and return. Tensors are resized to fit.
        accuracy: As for geqrf.
    """
    if isinstance(a, (list, tuple)):
        if out is not None:
            raise TypeError("out cannot be used with a list of matrices")
        run = partial(call, "qr", mode=mode, accuracy=accuracy)
        return [QRResult(*each) for each in _lists.map_stacked(run, "a", a)]
    factors = call("qr", a, mode=mode, accuracy=accuracy)
    return QRResult(*(factors if out is None else _out.fill(out, factors)))
