"""Batched Householder QR."""

import math
from typing import Any, Literal, NamedTuple, TypeVar

from hone._arrays import Call, is_tensor, start_call
from hone._arrays.call import check_strings, shape_of
from hone._arrays.memory import MatrixLayout
from hone._dispatch import Value

Array = TypeVar("Array")
Accuracy = Literal["full", "fast"]
Shapes = list[tuple[int, ...]]


class GeqrfResult(NamedTuple):
    a: Any
    tau: Any


class QRResult(NamedTuple):
    Q: Any
    R: Any


def geqrf(a: Any, *, accuracy: Accuracy = "full", in_place: bool = False) -> GeqrfResult:
    """LAPACK's compact QR of each matrix, as torch.geqrf returns it.

    Args:
        a: float32 [..., m, n]. Row-major and column-major arrays, with or without gaps, are read
            where they are.
        accuracy: "full" is LAPACK's. "fast" lets the tuner choose updates that round to fp16.
        in_place: Put the factors in `a`, and return that.

    Returns:
        (a, tau). That `a` has R on and above the diagonal and the reflectors below it, and tau is
        [..., min(m, n)].
    """
    check_strings(accuracy=accuracy)
    if in_place:
        return GeqrfResult(a, _run("geqrf_", {"a": a}, accuracy)[0])
    h, tau = _run("geqrf", {"a": a}, accuracy)
    return GeqrfResult(h, tau)


def orgqr(h: Array, tau: Array, *, accuracy: Accuracy = "full") -> Array:
    """The first min(m, n) columns of Q, from what geqrf returned.

    Args:
        h: float32 [..., m, n], with the reflectors below the diagonal.
        tau: float32 [..., k], where k is at most min(m, n).
        accuracy: As for geqrf.
    """
    check_strings(accuracy=accuracy)
    q: Array = _run("orgqr", {"h": h, "tau": tau}, accuracy)[0]
    return q


def qr(
    a: Any, mode: Literal["reduced", "complete", "r"] = "reduced", *, accuracy: Accuracy = "full"
) -> QRResult:
    """Q and R of each matrix, as torch.linalg.qr returns them.

    Args:
        a: float32 [..., m, n], as for geqrf.
        mode: With k = min(m, n), "reduced" gives Q [..., m, k] and R [..., k, n]; "complete" gives
            [..., m, m] and [..., m, n]; "r" gives an empty Q and R [..., k, n].
        accuracy: As for geqrf.
    """
    check_strings(mode=mode, accuracy=accuracy)
    q, r = _run("qr", {"a": a}, mode, accuracy)
    return QRResult(q, r)


def _run(op: str, arrays: dict[str, Any], *options: str) -> Any:
    if is_tensor(next(iter(arrays.values()))):
        from hone.torch_ops.qr import on_tensors

        return on_tensors(op, arrays, *options)
    return RUNNERS[op](*arrays.values(), *options)


def _sizes(name: str, array: Any) -> tuple[tuple[int, ...], int, int]:
    shape = shape_of(name, array)
    if len(shape) < 2:
        raise ValueError(f"{name} must have the shape [..., m, n], but has {shape}")
    return shape[:-2], shape[-2], shape[-1]


def geqrf_shapes(a: Any) -> Shapes:
    batch, m, n = _sizes("a", a)
    return [(*batch, m, n), (*batch, min(m, n))]


def orgqr_shapes(h: Any, tau: Any) -> Shapes:
    batch, m, n = _sizes("h", h)
    given = shape_of("tau", tau)
    if not given or given[:-1] != batch or given[-1] > min(m, n):
        wanted = ", ".join([*map(str, batch), "k"])
        raise ValueError(
            f"tau must have the shape [{wanted}] with k at most {min(m, n)}, but has {given}"
        )
    return [(*batch, m, min(m, n))]


def qr_shapes(a: Any, mode: str) -> Shapes:
    batch, m, n = _sizes("a", a)
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"mode must be reduced or complete or r, but is {mode!r}")
    k = m if mode == "complete" else min(m, n)
    return [(0,) if mode == "r" else (*batch, m, k), (*batch, k, n)]


def _finish(call: Call, op: str, array: Any, layout: MatrixLayout, **fields: Value) -> list[Any]:
    *batch, m, n = array.shape
    fields |= {"batch": math.prod(batch), "m": m, "n": n}
    fields |= {"leading": layout.leading, "stride": layout.stride}
    call.run(op, fields | {"layout": "column_major" if layout.column_major else "row_major"})
    return call.results()


def _run_geqrf(a: Any, accuracy: str) -> list[Any]:
    call = start_call("a", a)
    h_shape, tau_shape = geqrf_shapes(a)
    layout = call.add_matrices("a", a)
    call.add_output(h_shape, column_major=layout.column_major)
    call.add_output(tau_shape)
    call.move_inputs_last(1)
    return _finish(call, "geqrf", a, layout, accuracy=accuracy)


def _run_geqrf_in_place(a: Any, accuracy: str) -> list[Any]:
    call = start_call("a", a)
    tau_shape = geqrf_shapes(a)[1]
    layout = call.add_matrices("a", a, written=True)
    call.add_output(tau_shape)
    return _finish(call, "geqrf", a, layout, accuracy=accuracy, output="in_place")


def _run_orgqr(h: Any, tau: Any, accuracy: str) -> list[Any]:
    call = start_call("h", h)
    (q_shape,) = orgqr_shapes(h, tau)
    layout = call.add_matrices("h", h)
    call.add_input("tau", tau)
    call.add_output(q_shape, column_major=layout.column_major)
    call.move_inputs_last(2)
    # The field defaults to n, which stands for all the reflectors that there can be.
    k = h.shape[-1] if tau.shape[-1] == q_shape[-1] else tau.shape[-1]
    return _finish(call, "orgqr", h, layout, accuracy=accuracy, k=k)


def _run_qr(a: Any, mode: str, accuracy: str) -> list[Any]:
    call = start_call("a", a)
    shapes = qr_shapes(a, mode)
    layout = call.add_matrices("a", a)
    for shape in shapes:
        call.add_output(shape, column_major=layout.column_major and len(shape) > 1)
    call.move_inputs_last(1)
    return _finish(call, "qr", a, layout, accuracy=accuracy, mode=mode)


RUNNERS: dict[str, Any] = {
    "geqrf": _run_geqrf,
    "geqrf_": _run_geqrf_in_place,
    "orgqr": _run_orgqr,
    "qr": _run_qr,
}
