"""What hone needs of an array library."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from hone import _core
from hone._dtypes import bytes_of


def type_name(value: object) -> str:
    kind = type(value)
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


def shape_of(name: str, array: Any) -> tuple[int, ...]:
    if not hasattr(array, "shape"):
        raise TypeError(f"{name} must be an array, but is {type_name(array)}")
    return tuple(array.shape)


def as_stored(shape: Sequence[int], column_major: bool) -> tuple[int, ...]:
    return (*shape[:-2], shape[-1], shape[-2]) if column_major else tuple(shape)


def row_major_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def contiguous_view(address: int, dtype: str, shape: Sequence[int]) -> _core.ArrayView:
    return _core.ArrayView(address, dtype, shape, row_major_strides(shape))


class Library(ABC):
    """For one call, on the device of its first array."""

    def __init__(self, first_name: str, device: str) -> None:
        self._first_name = first_name
        self.device = device

    @abstractmethod
    def inspect(self, name: str, array: Any) -> _core.ArrayView:
        """Refuses an array of another library or device than the first."""

    @abstractmethod
    def copy(self, name: str, array: Any, dtype: str) -> Any:
        """A contiguous and aligned copy."""

    @abstractmethod
    def empty(self, shape: Sequence[int], dtype: str, column_major: bool) -> tuple[Any, int]:
        """A new array and its address."""

    @abstractmethod
    def enqueue(self, prepared: _core.Prepared, words: Sequence[int]) -> None:
        """`words` are the operands' addresses, and the bits of the scalars."""

    @abstractmethod
    def from_numpy(self, array: Any) -> Any:
        """A contiguous NumPy array's values, where this call can take them."""

    @abstractmethod
    def to_numpy(self, array: Any) -> Any:
        """It waits for the array."""

    def detached(self, array: Any) -> Any:
        """The same values, with nothing that tracks how they came about."""
        return array

    def to_bytes(self, array: Any) -> bytes:
        return bytes(self.to_numpy(array).tobytes())

    def adopt(self, output: Any) -> Any:
        """What empty() made, once it is written, as an array of the first one's kind."""
        return output

    def stream(self) -> int:
        """The one that the call's work goes on."""
        return 0

    def finish(self) -> None:  # noqa: B027
        """After work was enqueued. A library that knows nothing of streams waits for it here."""

    def is_capturing(self) -> bool:
        """Whether the call's stream is recording a graph."""
        return False

    def note_written(self, array: Any) -> None:  # noqa: B027
        """For a library that keeps track."""

    def inspect_as(self, name: str, array: Any, allowed: Sequence[str]) -> _core.ArrayView:
        view = self.inspect(name, array)
        if view.dtype not in allowed:
            raise TypeError(f"{name} must be {' or '.join(allowed)}, but is {view.dtype}")
        return view

    def packed(
        self, name: str, array: Any, allowed: Sequence[str], dtype: str = ""
    ) -> tuple[Any, _core.ArrayView]:
        """The array itself if it is contiguous, aligned and of any given `dtype`, else a copy."""
        view = self.inspect_as(name, array, allowed)
        dtype = dtype or view.dtype
        if view.dtype == dtype and view.is_contiguous() and view.address % bytes_of(dtype) == 0:
            return array, view
        array = self.copy(name, array, dtype)
        return array, self.inspect(name, array)

    def _wrong_library(self, name: str, expected: str, array: object) -> TypeError:
        return TypeError(
            f"{name} must be {expected}, as {self._first_name} is, but is {type_name(array)}"
        )

    def _wrong_device(self, name: str, expected: object, device: object) -> ValueError:
        return ValueError(
            f"{name} must be on {expected}, as {self._first_name} is, but is on {device}"
        )
