"""What every array library must provide for a call."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from hone import _core, _dispatch
from hone._dispatch import Value

_SLOW_ON_THE_HOST_BYTES = 64 << 20


def type_name(value: object) -> str:
    kind = type(value)
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


class Call(ABC):
    """Gathers the operands of one call, in order, and runs it."""

    def __init__(self, first_name: str, device: str) -> None:
        self._first_name = first_name
        self._device = device
        self._addresses: list[int] = []
        # Copies and views must live until the work has been enqueued.
        self._held: list[object] = []

    @abstractmethod
    def add_input(self, name: str, array: Any, *, alignment: int = 4, cast: bool = False) -> None:
        """Add a float32 input, which is copied if it is not contiguous and aligned.

        With `cast`, other real types are converted; without, they are refused.
        """

    @abstractmethod
    def add_output(self, shape: Sequence[int]) -> None:
        """Add the float32 output."""

    @abstractmethod
    def result(self) -> Any:
        """The output, as an array of the same library as the first input."""

    @abstractmethod
    def _enqueue(self, prepared: _core.Prepared) -> None: ...

    def add_absent(self) -> None:
        self._addresses.append(0)

    def run(self, op: str, shape: Mapping[str, Value]) -> None:
        prepared = _dispatch.dispatcher(self._device).prepare(op, shape, None)
        if self._device == "host" and prepared.workspace_bytes > _SLOW_ON_THE_HOST_BYTES:
            warnings.warn(
                f"{self._first_name} is on the CPU, where hone emulates a GPU to check its "
                "kernels. At this size that takes minutes or more. Move the arrays to a GPU",
                RuntimeWarning,
                stacklevel=4,
            )
        self._enqueue(prepared)

    def _wrong_library(self, name: str, expected: str, array: object) -> TypeError:
        return TypeError(
            f"{name} must be {expected}, as {self._first_name} is, but is {type_name(array)}"
        )

    def _wrong_device(self, name: str, expected: object, device: object) -> ValueError:
        return ValueError(
            f"{name} must be on {expected}, as {self._first_name} is, but is on {device}"
        )

    @staticmethod
    def _wrong_type(name: str, dtype: object, cast: bool) -> TypeError:
        expected = "bool, integer or floating" if cast else "float32"
        return TypeError(f"{name} must be {expected}, but is {dtype}")
