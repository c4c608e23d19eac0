"""The named tuples that ops return."""

from typing import Any, NamedTuple


class GeqrfResult(NamedTuple):
    a: Any
    tau: Any


class QRResult(NamedTuple):
    Q: Any
    R: Any


ALL = (GeqrfResult, QRResult)
