"""The types that ops return."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class GeqrfResult(NamedTuple):
    a: Any
    tau: Any


class QRResult(NamedTuple):
    Q: Any
    R: Any


NAMED_TUPLES = (GeqrfResult, QRResult)


@dataclass(frozen=True, eq=False)
class PackedTrimul:
    """What pack_trimul() makes. It serves any N and direction, in this process."""

    data: Any = field(repr=False)
    dim: int
    hidden: int
    dtype: str
    accuracy: str
    gate: str
    eps: float

    def __copy__(self) -> "PackedTrimul":
        return self

    def __deepcopy__(self, _memo: object) -> "PackedTrimul":
        return self

    def __reduce__(self) -> Any:
        raise TypeError("packed weights last only for this release of hone. Save the plain ones")
